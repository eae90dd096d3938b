package tensord

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
)

const defaultAddress = "127.0.0.1:7070"

// Config says how to reach a server. Start from [ConfigFromEnv].
type Config struct {
	// Address is "HOST:PORT" or "unix:PATH". The default is 127.0.0.1:7070.
	Address string
	// Token is sent with every call, unless it is empty.
	Token string
	// TLS turns on TLS. So does any of the three files.
	TLS bool
	// TLSCA is a PEM file of authorities to trust in place of the system's.
	TLSCA string
	// TLSCert and TLSKey are PEM files that identify this client.
	TLSCert, TLSKey string
	// AllowPlaintextTokens lets the token go to other machines without TLS, as
	// behind a service mesh.
	AllowPlaintextTokens bool
	// RetryWindow is how long a call is retried after its first failure. Zero
	// turns retries off. Nil is 2 minutes, or 30 seconds until a server has answered.
	RetryWindow *time.Duration
}

// ConfigFromEnv reads TENSORD_ADDRESS, TENSORD_TOKEN, TENSORD_TLS,
// TENSORD_TLS_CA, TENSORD_TLS_CERT, TENSORD_TLS_KEY, TENSORD_RETRY_SECONDS and
// TENSORD_ALLOW_PLAINTEXT_TOKENS.
func ConfigFromEnv() Config {
	config := Config{
		Address: cmp.Or(os.Getenv("TENSORD_ADDRESS"), defaultAddress),
		Token:   strings.TrimSpace(os.Getenv("TENSORD_TOKEN")),
		TLS:     !slices.Contains([]string{"", "0", "false"}, strings.ToLower(os.Getenv("TENSORD_TLS"))),
		TLSCA:   os.Getenv("TENSORD_TLS_CA"),
		TLSCert: os.Getenv("TENSORD_TLS_CERT"),
		TLSKey:  os.Getenv("TENSORD_TLS_KEY"),

		AllowPlaintextTokens: slices.Contains([]string{"1", "true"}, strings.ToLower(os.Getenv("TENSORD_ALLOW_PLAINTEXT_TOKENS"))),
	}
	if text := os.Getenv("TENSORD_RETRY_SECONDS"); text != "" {
		config.RetryWindow = new(time.Duration(-1)) // NewClient refuses this.
		if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 0 {
			*config.RetryWindow = time.Duration(min(seconds, 1e9) * float64(time.Second))
		}
	}
	return config
}

func (c Config) dial(options []grpc.DialOption) (*grpc.ClientConn, error) {
	credentials, err := c.credentials()
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot set up TLS: %w", err)
	case c.RetryWindow != nil && *c.RetryWindow < 0:
		return nil, errors.New("the retry window, TENSORD_RETRY_SECONDS, must be a number that is not negative")
	case strings.ContainsFunc(c.Token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errors.New("the token may hold only printable ASCII, without spaces")
	case c.Token != "" && credentials.Info().SecurityProtocol != "tls" && !isLocal(c.Address) && !c.AllowPlaintextTokens:
		return nil, fmt.Errorf("the token would go to %s in plain text; turn on TLS or, "+
			"if the network is encrypted in another way, set TENSORD_ALLOW_PLAINTEXT_TOKENS=1", c.Address)
	}
	target := c.Address
	if !strings.HasPrefix(target, "unix:") {
		if _, _, err := net.SplitHostPort(target); err != nil {
			return nil, err
		}
		// This looks the name up for each connection. gRPC's own resolver would
		// keep a restarted pod's old address for 30 seconds.
		target = "passthrough:///" + target
	}
	own := []grpc.DialOption{
		grpc.WithTransportCredentials(credentials),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: firstPause, Multiplier: 2, Jitter: 0.2, MaxDelay: longestPause},
			MinConnectTimeout: 5 * time.Second, // The address of a pod that is gone never refuses.
		}),
		// A server that has vanished must not hold a wait open for ever.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: time.Minute, Timeout: time.Minute}),
	}
	if isLocal(c.Address) {
		// A proxy could be on another machine, and would see the token.
		own = append(own, grpc.WithNoProxy())
	}
	return grpc.NewClient(target, append(own, options...)...)
}

func (c Config) credentials() (credentials.TransportCredentials, error) {
	if !c.TLS && c.TLSCA+c.TLSCert+c.TLSKey == "" {
		return insecure.NewCredentials(), nil
	}
	var config tls.Config
	if c.TLSCA != "" {
		pem, err := os.ReadFile(c.TLSCA)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", c.TLSCA)
		}
	}
	if (c.TLSCert == "") != (c.TLSKey == "") {
		return nil, errors.New("a client certificate and its key go together")
	}
	if c.TLSCert != "" {
		identity, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{identity}
	}
	return credentials.NewTLS(&config), nil
}

// isLocal reports whether an address is a Unix socket, localhost or a loopback address.
func isLocal(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	return strings.HasPrefix(address, "unix:") || strings.EqualFold(host, "localhost") || ip.IsLoopback()
}
