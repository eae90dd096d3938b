# The programs that render the chart, and those that tests/kubernetes runs.
name: tensord-deploy
channels:
  - conda-forge
  - nodefaults
dependencies:
  - kubernetes-helm >=4.2,<4.3
  - kubernetes-client >=1.34,<1.35
  - kubernetes-server >=1.34,<1.35
  - etcd >=3.4,<4
  - prometheus >=2.34,<4
  - traefik >=3,<4
  - bubblewrap >=0.8,<1
  - jq >=1.7,<2
  - docker-compose >=5,<6
