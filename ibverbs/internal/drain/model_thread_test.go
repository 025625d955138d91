package drain

import (
	"context"
	"iter"
	"runtime"
)

// op is what a paused thread does next. A thread pauses before everything that
// it shares with others: taking the lock, touching a CQ, and sleeping.
type op uint8

const (
	opNone op = iota // it has finished
	opLock
	opDevice
	opSleep
	opSource // it is the reader, and sleeps on the source
)

// thread is a coroutine that runs only when the explorer picks it. It outlives
// a run, since starting one costs more than a whole schedule.
type thread struct {
	world  *world
	name   string
	body   func(*thread)
	wants  *waiterSpec // nil unless it takes completions
	resume func() (struct{}, bool)
	stop   func()
	yield  func(struct{}) bool
	topic  Topic // of its request

	threadState
}

type threadState struct {
	op   op
	site site
	cq   int // the CQ that it is working on
	// optional marks a step that may never be taken, so nothing may rely on it.
	optional bool
	// needsEvent holds back the next step until the channel has an event.
	needsEvent bool

	calls     int          // of Wait, that have returned
	waiter    *waiter[int] // once it has enlisted
	buffer    completion
	cancelled bool
	missed    int // events that a source with a mistake does not report

	// These last for one step.
	obeysContext, tokenHidden, vacancyHidden bool
}

// site numbers a call stack. Zero is a thread's first pause.
type site uint8

type stack [16]uintptr

func (w *world) spawn(name string, wants *waiterSpec, body func(*thread)) {
	t := &thread{world: w, name: name, wants: wants, body: body}
	t.resume, t.stop = iter.Pull(func(yield func(struct{}) bool) {
		t.yield = yield
		for t.run(); yield(struct{}{}); {
			t.run()
		}
	})
	w.threads = append(w.threads, t)
}

func (t *thread) run() {
	t.body(t)
	t.threadState = threadState{}
}

// step runs the thread up to its next pause.
func (t *thread) step() {
	t.world.running = t
	t.resume()
}

func (t *thread) pause(next op) {
	w := t.world
	if w.unwinding {
		return
	}
	t.unhide()
	t.op = next
	if w.locating {
		t.site = w.locate()
	}
	t.yield(struct{}{})
	t.optional, t.needsEvent = false, false
}

func (w *world) locate() site {
	var s stack
	if runtime.Callers(3, s[:]) == len(s) {
		panic("the call stack is too deep to tell from others")
	}
	if w.sites[s] == 0 {
		w.sites[s] = site(len(w.sites) + 1)
	}
	return w.sites[s]
}

// runnable reports whether the thread can go on without being cancelled.
func (t *thread) runnable() bool {
	w := t.world
	switch {
	case t.needsEvent && len(w.events) == 0:
		return false
	case t.op == opLock:
		return w.holder == nil
	case t.op == opSleep:
		return t.waiter != nil && (len(t.waiter.token) > 0 || !t.waiter.follows && len(w.channel.vacancy) > 0)
	case t.op == opSource:
		return w.interrupted || len(w.events) > t.missed
	}
	return t.op != opNone
}

// cancellable reports whether the thread sleeps with a context that is done.
func (t *thread) cancellable() bool { return t.cancelled && (t.op == opSleep || t.op == opSource) }

// modelLock stands in for Channel.mu.
type modelLock struct{ *world }

func (l modelLock) Lock() {
	t := l.running
	t.pause(opLock)
	l.holder = t
}

func (l modelLock) Unlock() {
	l.holder = nil
	if t := l.running; t.wants != nil && t.waiter == nil {
		t.claimWaiter()
	}
}

// cqLock stands in for the lock of a topic. All that it guards happens within one step.
type cqLock struct{ *thread }

func (l cqLock) Lock()   { l.touch(l.wants.cq) }
func (l cqLock) Unlock() {}

// claimWaiter notices that the thread has enlisted.
func (t *thread) claimWaiter() {
	w := t.world
	list := w.channel.waiters
	if t.wants.cq != wholeChannel {
		list = w.cqs[t.wants.cq].queue.waiters
	}
	if t.wants.request != 0 {
		list = w.cqs[t.wants.cq].queue.awaiters
	}
	for _, waiter := range list {
		if w.ownerOf(waiter) < 0 {
			t.waiter = waiter
		}
	}
}

// modelContext turns the select in Channel.sleep into a pause. The select
// evaluates Done first, and Done returns only when exactly one case is ready.
// A waiter that became the reader with a wake-up pending would give the part
// back at once, so the token stands for both.
type modelContext struct {
	context.Context
	thread *thread
}

var closedChannel = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (c *modelContext) Done() <-chan struct{} {
	t := c.thread
	t.world.note("sleeps", wholeChannel)
	t.pause(opSleep)
	if t.world.unwinding {
		return closedChannel
	}
	if t.obeysContext || len(t.waiter.token) > 0 {
		if t.vacancyHidden = len(t.world.channel.vacancy) > 0; t.vacancyHidden {
			<-t.world.channel.vacancy
		}
	}
	if !t.obeysContext {
		return nil
	}
	t.tokenHidden = t.waiter.take()
	return closedChannel
}

// unhide puts back what Done took, before any other thread runs.
func (t *thread) unhide() {
	if t.tokenHidden {
		t.waiter.token <- struct{}{}
	}
	if t.vacancyHidden {
		t.world.channel.vacancy <- struct{}{}
	}
	t.tokenHidden, t.vacancyHidden = false, false
}

func (c *modelContext) Err() error {
	t := c.thread
	if t.cancelled || t.world.unwinding {
		return context.Canceled
	}
	return nil
}
