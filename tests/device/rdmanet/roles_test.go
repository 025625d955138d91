//go:build linux

package rdmanet

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/genverbs/verbs/ibverbs/rdmanet"
	"github.com/genverbs/verbs/internal/streamtest"
)

// roles are the programs that this binary can be, as "role NAME ARGUMENTS".
var roles = map[string]func(args []string) error{
	"farewell": farewell, "confined": confined, "listen": echoOne, "dial": timeLaps,
}

func TestMain(m *testing.M) {
	if len(os.Args) < 3 || os.Args[1] != "role" {
		os.Exit(m.Run())
	}
	if err := roles[os.Args[2]](os.Args[3:]); err != nil {
		log.Fatalf("%v: %v", os.Args[2:], err)
	}
}

func (w world) startRole(args ...string) program {
	w.Helper()
	return w.start(os.Args[0], append([]string{"role"}, args...)...)
}

const farewellSize = 1<<20 + 1

// farewell ADDRESS tls|plain writes, closes and exits.
func farewell(args []string) error {
	conn, err := new(rdmanet.Dialer).Dial(context.Background(), args[0])
	if err != nil {
		return err
	}
	if args[1] == "tls" {
		_, config := streamtest.TLS()
		conn = tls.Client(conn, config)
	}
	_, err = conn.Write(streamtest.Pattern(farewellSize))
	return errors.Join(err, conn.Close())
}

func listenAndTell() (net.Listener, error) {
	listener, err := rdmanet.Listen(context.Background(), host+":0")
	if err == nil {
		fmt.Println(port(listener))
	}
	return listener, err
}

// confined RESOURCE LIMIT echoes as nobody under that limit. Like net/rpc, it stops at any error of Accept.
func confined(args []string) error {
	const nobody = 65534
	limit, err := strconv.ParseUint(args[1], 10, 64)
	if err != nil {
		return err
	}
	if os.Getuid() != nobody {
		resource := map[string]int{"memlock": unix.RLIMIT_MEMLOCK, "nofile": unix.RLIMIT_NOFILE}[args[0]]
		if err := errors.Join(syscall.Setrlimit(resource, &syscall.Rlimit{Cur: limit, Max: limit}), syscall.Setuid(nobody)); err != nil {
			return err
		}
		return syscall.Exec("/proc/self/exe", os.Args, os.Environ())
	}
	listener, err := listenAndTell()
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			go func() {
				_, _ = io.Copy(conn, conn) // the client checks it
				_ = conn.Close()
			}()
		}
	}
	return err
}

// echoOne and timeLaps are the two sides of testdata/laps.c.
func echoOne(args []string) error {
	size, _ := strconv.Atoi(args[2])
	listener, err := listenAndTell()
	if err != nil {
		return err
	}
	conn, err := listener.Accept()
	for buffer := make([]byte, size); err == nil; {
		if _, err = io.ReadFull(conn, buffer); err == nil {
			_, err = conn.Write(buffer)
		}
	}
	if err == io.EOF {
		return conn.Close()
	}
	return err
}

func timeLaps(args []string) error {
	size, _ := strconv.Atoi(args[2])
	conn, err := rdmanet.Dial(context.Background(), net.JoinHostPort(args[0], args[1]))
	if err != nil {
		return err
	}
	for buffer, trips := make([]byte, size), 0; ; {
		if _, err := fmt.Scan(&trips); err != nil || trips == 0 {
			return errors.Join(err, conn.Close())
		}
		start := time.Now()
		for range trips {
			if _, err := conn.Write(buffer); err != nil {
				return err
			}
			if _, err := io.ReadFull(conn, buffer); err != nil {
				return err
			}
		}
		fmt.Println(time.Since(start).Nanoseconds())
	}
}
