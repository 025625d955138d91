package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/ibverbstest"
)

type outcome struct {
	status         int
	stdout, stderr string
}

func runLine(ctx context.Context, line string) outcome {
	var stdout, stderr bytes.Buffer
	status := run(ctx, strings.Fields(line), &stdout, &stderr)
	return outcome{status, stdout.String(), stderr.String()}
}

// serve starts a server on a free port, and returns that and a wait for its end.
func serve(t *testing.T, line string) (port string, wait func() outcome) {
	log, logWriter := io.Pipe()
	var o outcome
	var stdout bytes.Buffer
	go func() {
		defer logWriter.Close()
		o.status = run(t.Context(), strings.Fields(line+" -p 0"), &stdout, logWriter)
	}()
	lines := bufio.NewReader(log)
	first, _ := lines.ReadString('\n')
	port, listens := strings.CutPrefix(strings.TrimSpace(first), "Waiting for a client on port ")
	require.True(t, listens, first)
	return port, func() outcome {
		rest, _ := io.ReadAll(lines)
		o.stdout, o.stderr = stdout.String(), string(rest)
		return o
	}
}

func match(t *testing.T, host *ibverbstest.Host, serverLine, clientLine string) (server, client outcome) {
	port, wait := serve(t, serverLine)
	address := "127.0.0.1"
	if strings.Contains(clientLine, "-R") {
		address = host.Addr().String()
	}
	client = runLine(t.Context(), fmt.Sprint(clientLine, " ", address, " -p", port))
	return wait(), client
}

type figures struct {
	Bytes, Iterations int
	Peak              float64 `json:"peak_bytes_per_second"`
	Average           float64 `json:"average_bytes_per_second"`
	Latency           float64 `json:"average_us"`
}

func results(t *testing.T, o outcome) []figures {
	require.Zero(t, o.status, o.stderr)
	var r struct{ Results []figures }
	require.NoError(t, json.Unmarshal([]byte(o.stdout), &r), o.stdout)
	return r.Results
}

func TestEachTestAgainstItself(t *testing.T) {
	for name, c := range map[string]struct {
		device ibverbstest.Option
		flags  string
	}{
		"RoCE":       {ibverbstest.Provider("mlx5"), "-m 512"},
		"InfiniBand": {ibverbstest.InfiniBand(1), ""},
		"manager":    {ibverbstest.Provider("rxe"), "-R"},
		"iWARP":      {ibverbstest.Provider("siw"), "-R -r 8"},
	} {
		for _, test := range slices.Sorted(maps.Keys(tests)) {
			t.Run(name+"/"+test, func(t *testing.T) {
				host, line, qps := ibverbstest.Install(t, c.device), test+" --json -n 333 -s 100 "+c.flags, 1
				if !tests[test].latency {
					line, qps = line+" -q 3", 3
				}
				server, client := match(t, host, line, line)
				got := results(t, client)
				require.Len(t, got, 1)
				assert.Equal(t, []int{100, 333 * qps}, []int{got[0].Bytes, got[0].Iterations})
				assert.Positive(t, got[0].Average+got[0].Latency)
				assert.GreaterOrEqual(t, got[0].Peak, got[0].Average)
				sends, _ := host.Posted()
				assert.GreaterOrEqual(t, int(sends), 333*qps)
				switch served := results(t, server); test {
				case "read_lat":
					assert.Empty(t, served)
				case "write_bw", "read_bw":
					assert.InEpsilon(t, got[0].Average, served[0].Average, 1e-9)
				default:
					assert.Equal(t, 333*qps, served[0].Iterations)
				}
			})
		}
	}
}

func TestAllSizesInPerftestsColumns(t *testing.T) {
	for test, columns := range map[string]int{"send_bw -e": 5, "write_lat": 9} {
		t.Run(test, func(t *testing.T) {
			_, client := match(t, ibverbstest.Install(t), test+" -a -n5", test+" -a -n5")
			require.Zero(t, client.status, client.stderr)
			_, table, _ := strings.Cut(client.stdout, " #bytes ")
			rows := strings.Split(table, "\n")[1:]
			require.Equal(t, rule, rows[23])
			for i, row := range rows[:23] {
				require.Len(t, strings.Fields(row), columns)
				assert.Equal(t, []string{fmt.Sprint(2 << i), "5"}, strings.Fields(row)[:2])
			}
		})
	}
}

// In a bubble a request takes exactly the device's latency, so the figures are known.
func TestFiguresOfADeviceWithAKnownLatency(t *testing.T) {
	for line, want := range map[string]figures{
		"read_lat -n 100":            {Iterations: 100, Latency: 10000},
		"read_lat -D 8":              {Iterations: 400, Latency: 10000},
		"write_bw -n 100 -t 1 -s 1K": {Iterations: 100, Average: 102400, Peak: 102400},
		"send_bw -D 4 -t 1 -s 1K":    {Iterations: 200, Average: 102400},
	} {
		t.Run(line, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				line := line + " -R -e --json"
				server, client := match(t, ibverbstest.Install(t, ibverbstest.Latency(10*time.Millisecond)), line, line)
				require.Zero(t, server.status, server.stderr)
				got := results(t, client)[0]
				assert.InDelta(t, want.Iterations, got.Iterations, 1)
				assert.InDeltaSlice(t, []float64{want.Latency, want.Average, want.Peak}, []float64{got.Latency, got.Average, got.Peak}, 1)
				time.Sleep(grace)
			})
		})
	}
}

func TestEndsThatDifferAreTold(t *testing.T) {
	server, client := match(t, ibverbstest.Install(t), "send_bw -n 100", "send_bw -n 200")
	for _, o := range []outcome{server, client} {
		assert.Equal(t, exitFailed, o.status)
		assert.Contains(t, o.stderr, "same test and flags")
	}
}

func TestServerNoticesThatItsClientHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const line = "send_lat -R -e -n 100000"
		host := ibverbstest.Install(t, ibverbstest.Latency(time.Millisecond))
		port, wait := serve(t, line)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.Equal(t, exitFailed, runLine(ctx, fmt.Sprint(line, " -p ", port, " ", host.Addr())).status)
		assert.Equal(t, exitFailed, wait().status)
		time.Sleep(grace)
	})
}

func TestPeersThatCannotBeServed(t *testing.T) {
	for greeting, want := range map[string]string{
		"5.60": `version "5.60"`, "7.00": `version "7.00"`, "NaN": `version "NaN"`, "GET / HTTP/1.1\r\n": `began with "GET / HTTP/1.1\r\n"`,
	} {
		t.Run(want, func(t *testing.T) {
			ibverbstest.Install(t)
			port, wait := serve(t, "write_bw")
			conn, err := net.Dial("tcp", "127.0.0.1:"+port)
			require.NoError(t, err)
			defer conn.Close()
			_, err = conn.Write(append([]byte(greeting), make([]byte, 16-len(greeting))...))
			require.NoError(t, err)
			o := wait()
			assert.Equal(t, exitFailed, o.status)
			assert.Contains(t, o.stderr, want)
		})
	}
}

func TestRefusals(t *testing.T) {
	ibverbstest.Install(t, ibverbstest.Provider("siw"))
	for line, want := range map[string]string{
		"": "name a test", "atomic_bw": `no test "atomic_bw"`, "write_bw a b": `"b" follows`, "write_bw -b": "'b'",
		"write_bw -c UD": "only RC", "write_bw -s 0": "-s is", "write_bw -s 4G": "-s is", "write_bw -n 4": "-n is 4",
		"write_bw -m 1500": "-m is 1500", "write_bw -a -D 5": "exclude", "write_bw -D 0": "-D is 0", "read_lat -q 2": "-q does not",
		"read_bw -I 64": "-I does not", "write_lat -e": "-e does not", "send_bw --path fast": `"fast"`,
		"send_bw": "give both ends -R", "send_bw -d absent0": "absent0", "send_bw -s 1025M": "lower -s",
	} {
		o := runLine(t.Context(), line)
		assert.NotZero(t, o.status, line)
		assert.Contains(t, o.stderr, want, line)
		assert.Empty(t, o.stdout, line)
	}
	assert.Contains(t, runLine(t.Context(), "-h").stdout, "--rdma_cm")
}

func TestADeviceWithoutRCIsNotSentToTheManager(t *testing.T) {
	ibverbstest.Install(t, ibverbstest.Provider("efa"))
	o := runLine(t.Context(), "send_bw")
	assert.Equal(t, exitFailed, o.status)
	assert.Contains(t, o.stderr, "RC on mem0")
	assert.NotContains(t, o.stderr, "-R")
}

func TestKeysHavePerftestsForms(t *testing.T) {
	k := keys{ibverbs.Endpoint{LID: 7, MaxReads: 16, QPN: 0x11, PSN: 0xabcdef}, ibverbs.Remote{Key: 0x1234, Addr: 0x7f00}}
	const start = "0007:0010:000011:abcdef:00001234:0000000000007f00:"
	for _, want := range []string{start + "00000000\x00", start + strings.Repeat("00:", 10) + "ff:ff:c0:00:02:01:00000000:\x00"} {
		withGID := k.GID.IsValid()
		assert.Equal(t, want, string(k.text(withGID)))
		parsed, err := parseKeys([]byte(want), withGID)
		require.NoError(t, err)
		assert.Equal(t, k, parsed)
		_, err = parseKeys([]byte(want), !withGID)
		assert.ErrorIs(t, err, errOtherFlags)
		k.GID = netip.MustParseAddr("192.0.2.1")
	}
}

func TestPeakIsTheBestOfAllStretches(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		var posts, ends []mark
		for now := time.Duration(0); len(ends) < 50; now += 1 + time.Duration(random.IntN(1000)) {
			if len(posts) == len(ends) || random.IntN(2) == 0 {
				posts = append(posts, mark{len(posts), now})
			} else {
				ends = append(ends, mark{len(ends) + 1, now})
			}
		}
		var want float64
		for j, end := range ends {
			for _, post := range posts[:j+1] {
				want = max(want, float64(end.count-post.count)/(end.at-post.at).Seconds())
			}
		}
		assert.InEpsilon(t, want, peakRate(posts, ends), 1e-9)
	}
}

func TestSummary(t *testing.T) {
	average, spread := summarise([]time.Duration{0, 8, 10, 210, 214, 234, 240}, 2) // halves of 4 1 100 2 10 3
	assert.InDelta(t, 2.5, average, 1e-9)
	assert.Equal(t, &Spread{Min: 1, Max: 10, Median: 2.5, StdDev: math.Sqrt(1.25), P99: 10, P999: 10}, spread)
}
