package hardbank

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
)

// Options say how to reach a server. An empty field is read from its variable.
type Options struct {
	// Server is HOST:PORT, or grpcs://HOST:PORT for TLS. Default: HARDBANK_SERVER, or 127.0.0.1:7870.
	Server string
	// Token is sent with every call. Default: HARDBANK_TOKEN.
	Token string
	// TLSCA turns TLS on, and names the PEM file to trust. Default: HARDBANK_TLS_CA.
	TLSCA string
	// TLSServerName is the name to expect in the certificate, when it is not the host.
	// Default: HARDBANK_TLS_SERVER_NAME.
	TLSServerName string
}

const retryPolicy = `"retryPolicy": {"maxAttempts": 5, "initialBackoff": "0.2s", "maxBackoff": "4s",
	"backoffMultiplier": 3, "retryableStatusCodes": ["UNAVAILABLE"]}`

// Watches, uploads of media, backups and restores have no deadline, since they last as long as their work does.
const serviceConfig = `{
	"loadBalancingConfig": [{"round_robin": {}}],
	"methodConfig": [
		{"name": [{}], "timeout": "900s", ` + retryPolicy + `},
		{"name": [{"service": "hardbank.v1.OrchestratorService", "method": "WatchCampaign"}], ` + retryPolicy + `},
		{"name": [{"service": "hardbank.v1.MaterialsService", "method": "UploadMedia"}]},
		{"name": [{"service": "hardbank.v1.OpsService", "method": "CreateBackup"}]},
		{"name": [{"service": "hardbank.v1.OpsService", "method": "RestoreBackup"}]}
	]
}`

var sendable = regexp.MustCompile(`^[!-~]{1,512}$`)

// dial uses Dial and WithInsecure, and not their successors, so that it also builds with Debian's gRPC 1.33.
func dial(options Options) (*grpc.ClientConn, error) {
	server := first(options.Server, os.Getenv("HARDBANK_SERVER"), "127.0.0.1:7870")
	transport, err := transportOption(server, options)
	if err != nil {
		return nil, err
	}
	settings := []grpc.DialOption{
		transport,
		grpc.WithDisableServiceConfig(),
		grpc.WithDefaultServiceConfig(serviceConfig),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(32 << 20)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, MaxDelay: time.Second},
			MinConnectTimeout: 20 * time.Second,
		}),
	}
	if token := strings.TrimSpace(first(options.Token, os.Getenv("HARDBANK_TOKEN"))); token != "" {
		if !sendable.MatchString(token) {
			return nil, errors.New("a token must be one word of up to 512 ASCII characters")
		}
		settings = append(settings, grpc.WithPerRPCCredentials(bearer(token)))
	}
	address := strings.TrimPrefix(strings.TrimPrefix(server, "grpcs://"), "grpc://")
	// The DNS resolver finds every replica behind a name.
	return grpc.Dial("dns:///"+address, settings...)
}

func transportOption(server string, options Options) (grpc.DialOption, error) {
	authority := first(options.TLSCA, os.Getenv("HARDBANK_TLS_CA"))
	if authority == "" && !strings.HasPrefix(server, "grpcs://") {
		return grpc.WithInsecure(), nil
	}
	config := &tls.Config{ServerName: first(options.TLSServerName, os.Getenv("HARDBANK_TLS_SERVER_NAME"))}
	if authority != "" {
		content, err := os.ReadFile(authority)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(content) {
			return nil, fmt.Errorf("%s is not a PEM file", authority)
		}
	}
	return grpc.WithTransportCredentials(credentials.NewTLS(config)), nil
}

type bearer string

func (token bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(token)}, nil
}

// A server on loopback or a private network may have tokens and no TLS.
func (bearer) RequireTransportSecurity() bool { return false }

func first(values ...string) string {
	for _, value := range values {
		if value != "" {
			return value
		}
	}
	return ""
}
