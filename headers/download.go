package headers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"
)

const (
	mirrorEnv       = "GENVERBS_MIRROR"
	upstreamBase    = "https://github.com/linux-rdma/rdma-core/releases/download"
	downloadTimeout = 5 * time.Minute
)

var upstream = source{"release tarball", download}

func download(ctx context.Context, version string) (*Release, error) {
	base := cmp.Or(os.Getenv(mirrorEnv), upstreamBase)
	if base == "off" {
		return nil, errors.New(mirrorEnv + " is off")
	}
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	address := fmt.Sprintf("%s/v%s/rdma-core-%[2]s.tar.gz", strings.TrimRight(base, "/"), version)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	// Else a server that calls the tarball gzip-encoded has it unzipped for us.
	request.Header.Set("Accept-Encoding", "identity")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	release, err := fromResponse(response)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", request.URL.Redacted(), err)
	}
	return release, nil
}

func fromResponse(response *http.Response) (*Release, error) {
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	if response.ContentLength > maxArchiveSize {
		return nil, errArchiveSize
	}
	return fromArchive(response.Body)
}
