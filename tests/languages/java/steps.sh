# shellcheck shell=bash disable=SC2154  # ../check.sh sources this, and sets the variables.

java_lint() {
  mvn --batch-mode checkstyle:check compile
}

java_package() {
  new_project java
  release jar # Maven runs the unit tests on the way.
  local pom
  pom=$(echo "$PWD"/dist/maven/io/tensord/tensord-client/*/*.pom)
  mkdir -p src/main/java
  cp "$root/examples/java/pom.xml" .
  cp "$here/java/Runner.java" "$root/examples/java/src/main/java/Catalogue.java" src/main/java
  jar --extract --file "${pom%.pom}.jar" META-INF/README.md
  readme_example java <META-INF/README.md >src/main/java/Search.java
  mvn --batch-mode org.apache.maven.plugins:maven-install-plugin:3.2.0:install-file \
    -Dfile="${pom%.pom}.jar" -DpomFile="$pom" \
    compile exec:exec -Dexec.executable=echo -Dexec.args=%classpath -Dexec.outputFile=classpath
  # The JVM archives classes only from jars.
  jar --create --file example.jar -C target/classes .
  sed -i 's#target/classes#example.jar#' classpath
}
