# shellcheck shell=bash disable=SC2154  # ../check.sh sources this, and sets the variables.

node_toolchain() {
  { has_version 20.5 node --version && has_version 9.0 npm --version; } ||
    use_programs cmake/environments/node.yml
  export npm_config_loglevel=error npm_config_audit=false npm_config_fund=false
  node_programs=("$root/examples/node/search.ts" "$here/node/runner.ts")
}

node_install() {
  [[ node_modules/.package-lock.json -nt package-lock.json ]] || npm ci --ignore-scripts
}

node_format() {
  node_install
  npx biome check --write --config-path=. . "${node_programs[@]}"
}

node_lint() {
  node_install
  npm run --silent lint -- --config-path=. . "${node_programs[@]}"
  npm run --silent build
}

node_package() {
  node_install
  npm pack --silent --pack-destination "$projects"
  npm test --silent
  new_project node
  cp "${node_programs[@]}" .
  npm init --yes >/dev/null
  npm pkg set type=module
  npm install --prefer-offline "$projects"/tensord-*.tgz @types/node@20
  rm "$projects"/tensord-*.tgz
  "$root/client/node/node_modules/.bin/tsc" --strict --module nodenext --target es2023 \
    --lib es2023,dom,esnext.disposable --types node ./*.ts
}
