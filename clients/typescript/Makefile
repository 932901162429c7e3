# Generates src/generated from the protos, and compiles the client and its examples into dist/.
dist/.built: $(wildcard ../../protos/hardbank/v1/*.proto src/*.ts examples/*.ts) buf.gen.yaml tsconfig.json node_modules/.installed
	npm run --silent build
	@touch $@

node_modules/.installed: package.json package-lock.json
	npm ci --no-audit --no-fund --ignore-scripts
	@touch $@
