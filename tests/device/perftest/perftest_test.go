package perftest

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/testenv"
)

const (
	patience = 2 * time.Minute
	host     = "192.0.2.1" // the address of rxevm's device
)

var names = []string{"write_bw", "read_bw", "send_bw", "write_lat", "read_lat", "send_lat"}

// lastPort gives each match a port of its own.
var lastPort = 21000

func isIWARP(t *testing.T) bool {
	device, err := ibverbs.Open(testenv.Device(t))
	require.NoError(t, err)
	defer func() { assert.NoError(t, device.Close()) }()
	return device.Transport() == verbs.IBV_TRANSPORT_IWARP
}

func TestEachTestInEachRole(t *testing.T) {
	for _, name := range names {
		if !isIWARP(t) {
			inEachRole(t, name, "-s 5000 -n 20", `5000 +20`)
		}
		inEachRole(t, name, "-s 5000 -n 20 -R", `5000 +20`)
	}
}

// TestOtherFlags has those that change the exchange or the messages.
func TestOtherFlags(t *testing.T) {
	for _, c := range []struct{ name, flags, row string }{
		{"write_bw", "-R -q 3 -s 64 -n 300 -t 16 --report_gbits", `64 +900`},
		{"send_bw", "-R -q 2 -s 64 -n 300 -r 16", `64 +600`},
		{"send_bw", "-R -a -n 5", `8388608 +5`},
		{"write_lat", "-R -a -n 5", `8388608 +5`},
		{"send_lat", "-R -e -n 300", `2 +300`},
		{"send_bw", "-R -s 64 -D 2", `64 +[1-9]\d*`},
		{"write_lat", "-R -D 2", `2 +[1-9]\d*`},
		{"read_bw", "-x 2 -m 1024 -q 2 -s 5000 -n 20", `5000 +40`},
		{"send_bw", "-q 2 -s 64 -n 20", `64 +40`},
	} {
		if strings.Contains(c.flags, "-R") || !isIWARP(t) {
			inEachRole(t, c.name, c.flags, c.row)
		}
	}
}

// inEachRole checks that both programs succeed, and that each that prints a table has the row.
func inEachRole(t *testing.T, name, flags, row string) {
	for _, role := range []string{"client", "server"} {
		t.Run(fmt.Sprint(name, " ", flags, " as ", role), func(t *testing.T) {
			lastPort++
			args := append(strings.Fields(flags), "-F", "-d", testenv.Device(t), "-p", strconv.Itoa(lastPort))
			ours, theirs := []string{testenv.Command(t, "verbsperf"), name}, []string{testenv.Tool(t, "ib_"+name)}
			var server, client string
			if role == "client" {
				server, client = match(t, append(theirs, args...), append(ours, args...), false)
			} else {
				server, client = match(t, append(ours, args...), append(theirs, args...), true)
			}
			figures := regexp.MustCompile(`(?m)^ ` + row + `\s+\d+\.\d+\s`)
			assert.Regexp(t, figures, client)
			if name != "read_lat" {
				assert.Regexp(t, figures, server)
			}
			if name == "write_bw" || name == "read_bw" {
				assert.InDeltaSlice(t, lastRow(t, client), lastRow(t, server), 0.01, "the server prints what the client measured")
			}
		})
	}
}

func lastRow(t *testing.T, output string) (figures []float64) {
	rows := regexp.MustCompile(`(?m)^ \d.*`).FindAllString(output, -1)
	require.NotEmpty(t, rows, output)
	for field := range strings.FieldsSeq(rows[len(rows)-1]) {
		figure, err := strconv.ParseFloat(field, 64)
		require.NoError(t, err)
		figures = append(figures, figure)
	}
	return figures
}

// match returns the output of both ends. Only verbsperf says when it listens, so it dials perftest until that does.
func match(t *testing.T, serverArgs, clientArgs []string, announces bool) (string, string) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	server := exec.CommandContext(ctx, serverArgs[0], serverArgs[1:]...)
	pipe, err := server.StdoutPipe()
	require.NoError(t, err)
	server.Stderr = server.Stdout
	require.NoError(t, server.Start())
	defer func() {
		cancel()
		_ = server.Wait() // if the test has failed before the wait below
	}()
	served := bufio.NewReader(pipe)
	if announces {
		line, _ := served.ReadString('\n')
		require.Contains(t, line, "Waiting for a client")
	}
	var output []byte
	for refused := true; refused; {
		time.Sleep(100 * time.Millisecond)
		output, err = exec.CommandContext(ctx, clientArgs[0], append(clientArgs[1:], host)...).CombinedOutput()
		refused = !announces && err != nil && strings.Contains(string(output), "refused")
	}
	if err != nil {
		cancel()
	}
	rest, _ := io.ReadAll(served)
	require.NoError(t, err, "client:\n%s\nserver:\n%s", output, rest)
	require.NoError(t, server.Wait(), "client:\n%s\nserver:\n%s", output, rest)
	return string(rest), string(output)
}
