// Package provider identifies the user-space driver behind a device and knows
// its habits.
package provider

import (
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
)

// Provider is a user-space driver.
type Provider struct {
	// Name is rdma-core's name for it, or "" if unknown.
	Name string
	// Release is the major release of the loaded libibverbs, or 0 if unknown.
	Release int
}

// Verbs is a set of data-path verbs.
type Verbs uint8

// The data-path verbs.
const (
	Poll Verbs = 1 << iota
	Arm
	Send
	Recv

	All = Poll | Arm | Send | Recv
)

// sleepless lists the verbs that stay in user space, as read in each
// provider's source. rxe and siw ring their send doorbell by system call, and
// rxe arms by one.
var sleepless = map[string]Verbs{
	"efa":  All,
	"mlx4": All,
	"mlx5": All,
	"rxe":  Poll | Recv,
	"siw":  Poll | Arm | Recv,
}

// Sleepless returns the verbs that are known never to sleep.
func (p Provider) Sleepless() Verbs { return sleepless[p.Name] }

// FaultyExtendedPoll reports whether extended polling may repeat or lose entries.
func (p Provider) FaultyExtendedPoll() bool { return p.Name == "rxe" && p.Release < 59 }

// FlushesLazily reports whether a receive that is posted on a failed QP may stay
// there until the QP is moved to the error state once more. Providers whose
// receive queue has no doorbell do that, and an unknown one might.
func (p Provider) FlushesLazily() bool { return p.Sleepless() != All }

// QueuesBeforeFailing reports whether a post that fails and blames no request
// has queued them all. rxe does so when its doorbell fails.
func (p Provider) QueuesBeforeFailing() bool { return p.Name == "rxe" }

// ReportsLastWQE reports whether a failed QP on an SRQ is known to raise
// IBV_EVENT_QP_LAST_WQE_REACHED, as the standard demands and rxe does not.
func (p Provider) ReportsLastWQE() bool { return p.Name == "mlx4" || p.Name == "mlx5" }

// MislabelsInvalidation reports whether completions carry the kernel's flag for
// an invalidated key, which is the bit of IBV_WC_IP_CSUM_OK.
func (p Provider) MislabelsInvalidation() bool { return p.Name == "rxe" }

// StallsWithoutLink reports whether an RC QP that sends while its link goes down
// may neither fail nor retry, and never complete its requests.
func (p Provider) StallsWithoutLink() bool { return p.Name == "rxe" }

// LacksFlush reports whether the library's extended QP ends before the flush slot.
func (p Provider) LacksFlush() bool { return p.Release != 0 && p.Release < 45 }

// Identify finds the provider from the library that holds one of its
// functions. A device's name is a poor guide, since udev and administrators
// choose it, and counts only when the provider is not a library of its own.
func Identify(function uintptr, device string) Provider {
	maps, _ := os.ReadFile("/proc/self/maps") // without it the provider is unknown, which is safe
	return identify(string(maps), uint64(function), device)
}

var (
	libibverbs = regexp.MustCompile(`^libibverbs\.so\.1\.\d+\.(\d+)\.\d+`)
	library    = regexp.MustCompile(`^lib(\w+)(?:-rdmav\d+)?\.so`)
	kernelName = regexp.MustCompile(`^(mlx[45]|efa|rxe|siw)_?\d+$`)
)

func identify(maps string, function uint64, device string) Provider {
	var p Provider
	for line := range strings.Lines(maps) {
		slash := strings.IndexByte(line, '/')
		if slash < 0 {
			continue
		}
		file := path.Base(strings.TrimSpace(line[slash:]))
		if m := libibverbs.FindStringSubmatch(file); m != nil {
			p.Release, _ = strconv.Atoi(m[1])
		}
		if !holds(line, function) {
			continue
		}
		m := library.FindStringSubmatch(file)
		if m == nil || m[1] == "ibverbs" {
			m = kernelName.FindStringSubmatch(device)
		}
		if m != nil {
			p.Name = m[1]
		}
	}
	return p
}

// holds reports whether a line of the memory map covers an address.
func holds(line string, address uint64) bool {
	span, _, _ := strings.Cut(line, " ")
	from, to, _ := strings.Cut(span, "-")
	start, startErr := strconv.ParseUint(from, 16, 64)
	end, endErr := strconv.ParseUint(to, 16, 64)
	return startErr == nil && endErr == nil && start <= address && address < end
}
