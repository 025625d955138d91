package streamtest

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"time"
)

// TLS returns settings for two ends that trust each other, the same in every process.
func TLS() (server, client *tls.Config) {
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	client = lender.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	client.ServerName = "example.com" // that of httptest's certificate
	client.Time = func() time.Time { return lender.Certificate().NotBefore }
	return lender.TLS, client
}
