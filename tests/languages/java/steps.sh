# shellcheck shell=bash disable=SC2154  # ../check.sh sources this, and sets the variables.

java_toolchain() {
  has_version 17 javac -version && has_version 3.8 mvn --batch-mode --version && return
  use_programs cmake/environments/java.yml
  export JAVA_HOME=$programs/lib/jvm
}

# A repository of its own keeps the tests' artifact out of the user's.
maven() {
  local quick_start="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
  # --quiet would also hide what Checkstyle and javac warn of.
  MAVEN_OPTS="$quick_start -Dorg.slf4j.simpleLogger.defaultLogLevel=warn ${MAVEN_OPTS:-}" \
    mvn --batch-mode -Dmaven.repo.local="$cache/maven" -Dmaven.compiler.failOnWarning "$@"
}

java_lint() {
  maven checkstyle:check compile
}

java_package() {
  maven install
  new_project java
  cp -r "$root"/examples/java/{pom.xml,src} .
  cp "$here/java/Runner.java" src/main/java
  maven compile exec:exec -Dexec.executable=echo -Dexec.args=%classpath -Dexec.outputFile=classpath
}
