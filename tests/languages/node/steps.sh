# shellcheck shell=bash disable=SC2154  # ../check.sh sources this, and sets the variables.

node_programs=("$root"/examples/node/{search,catalogue}.ts "$here/node/runner.ts")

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
  npm run --silent build
  npm test --silent
  new_project node
  release npm
  npm init --yes >/dev/null
  npm pkg set type=module
  npm install --prefer-offline ./dist/npm/tensord-*.tgz @types/node@20
  readme_example ts <node_modules/tensord/README.md >search.ts
  cp "$here/node/runner.ts" "$root/examples/node/catalogue.ts" .
  "$root/client/node/node_modules/.bin/tsc" --strict --module nodenext --target es2023 \
    --lib es2023,dom,esnext.disposable --types node ./*.ts
}
