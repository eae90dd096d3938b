# For a machine without a recent JDK and Maven.
name: tensord-java
channels:
  - conda-forge
  - nodefaults
dependencies:
  - openjdk >=21,<22
  - maven >=3.9,<4
