package memdev

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
)

// live lists what was made from the context and not destroyed.
func (c *context) live() string {
	var parts []string
	for _, kind := range []struct {
		name  string
		count int
	}{
		{"QP", len(c.qps)}, {"SRQ", len(c.srqs)}, {"CQ", len(c.cqs)}, {"completion channel", len(c.channels)},
		{"address handle", len(c.ahs)}, {"memory window", len(c.mws)}, {"memory region", len(c.mrs)}, {"PD", len(c.pds)},
	} {
		if kind.count > 0 {
			parts = append(parts, plural(kind.count, kind.name))
		}
	}
	return strings.Join(parts, ", ")
}

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

// useAfterFree unlocks the network, and remembers a call that would corrupt memory in C.
func (c *context) useAfterFree(verb Verb) error {
	defer c.net.unlock()
	err := refuse(verb, syscall.EINVAL, "the queue was destroyed")
	if c.net.misuse == nil {
		c.net.misuse = err
	}
	return err
}

// Leaks returns an error that lists what is open, and the first misuse:
// a call on a destroyed queue, or a buffer that changed in flight.
func (n *Network) Leaks() error {
	n.lock()
	defer n.unlock()
	return n.leaks()
}

func (n *Network) leaks() error {
	errs := []error{n.misuse}
	for _, d := range n.devices {
		for _, c := range d.contexts {
			if live := c.live(); live != "" {
				errs = append(errs, fmt.Errorf("%s at %v is still open, with %s", d.Name(), d.Addr(), live))
			} else if c != d.managed {
				errs = append(errs, fmt.Errorf("%s at %v is still open", d.Name(), d.Addr()))
			}
		}
	}
	for _, i := range sortedValues(n.ids) {
		switch {
		case i.phase == listening:
			errs = append(errs, fmt.Errorf("the listener at %v is still open", i.local))
		case i.remote.IsValid():
			errs = append(errs, fmt.Errorf("the connection from %v to %v is still open", i.local, i.remote))
		}
	}
	// The rest serves what is listed above, and is worth a word only by itself.
	if err := errors.Join(errs...); err != nil || len(n.watches)+len(n.ids) == 0 {
		return err
	}
	return fmt.Errorf("left over: %s of the connection manager, %s of events", plural(len(n.ids), "identifier"), plural(len(n.watches), "reader"))
}

// Close returns [Network.Leaks], and stops the goroutines and timers of what has leaked.
func (n *Network) Close() error {
	n.lock()
	defer n.unlock()
	// A request that nobody has seen is not the program's to close, so handlers get their turn first.
	for n.dispatchers > 0 {
		n.changed.Wait()
	}
	err := n.leaks()
	for _, i := range n.ids {
		i.enter(ended)
	}
	for w := range n.watches {
		w.stop()
	}
	for _, d := range n.devices {
		d.fail()
	}
	return err
}
