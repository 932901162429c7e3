# Generates the package v1 from the protos, and builds the examples into bin/.
BUF ?= buf

# Where Debian's golang-google-grpc-dev is installed, build with that and no network. `DEBIAN_GO=` uses modules anyway.
DEBIAN_GO ?= $(if $(wildcard /usr/share/gocode/src/google.golang.org/grpc),/usr/share/gocode)

bin/.built: $(wildcard ../../protos/hardbank/v1/*.proto *.go examples/*/*.go) go.mod buf.gen.yaml
	rm -rf v1
	$(BUF) generate
ifeq ($(DEBIAN_GO),)
	go mod tidy
	go build -o bin/ ./examples/harden ./examples/solver
else
	mkdir -p ../../.tools/gopath/src
	ln -sfn "$(CURDIR)" ../../.tools/gopath/src/hardbank
	GO111MODULE=off GOPATH="$(abspath ../../.tools/gopath):$(DEBIAN_GO)" \
		go build -o bin/ hardbank/examples/harden hardbank/examples/solver
endif
	@touch $@
