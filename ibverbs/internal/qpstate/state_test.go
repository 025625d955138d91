package qpstate

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var errFirst, errSecond = errors.New("first"), errors.New("second")

// cell is where an event leads from a state that has only its phase.
type cell struct {
	phase   Phase
	timer   Timer
	actions Actions
}

func TestStepFromEachPhase(t *testing.T) {
	type row = [Closed + 1]cell
	var (
		reset, connecting, ready = cell{phase: Reset}, cell{phase: Connecting}, cell{phase: Ready}
		failed, stopped, closed  = cell{phase: Failed}, cell{phase: Stopped}, cell{phase: Closed}

		fails                 = cell{Failed, NoTimer, Notify | EnterError}
		resets, stops, closes = cell{Reset, NoTimer, Notify}, cell{Stopped, NoTimer, Notify}, cell{Closed, NoTimer, Notify}
		unchanged, failure    = row{reset, connecting, ready, failed, stopped, closed}, row{fails, fails, fails, failed, stopped, closed}
		query                 = row{{Reset, NoTimer, Query}, {Connecting, NoTimer, Query}, {Ready, NoTimer, Query}, failed, stopped, closed}
		grace                 = row{reset, connecting, ready, {Failed, GraceTimer, 0}, stopped, closed}
	)
	table := map[Event]row{
		{Kind: Advance, Phase: Connecting}: {connecting, connecting, ready, failed, stopped, closed},
		{Kind: Advance, Phase: Ready}:      {ready, ready, ready, failed, stopped, closed},
		{Kind: Restart, Phase: Reset}:      {resets, resets, resets, reset, reset, closed},
		{Kind: Restart, Phase: Ready}:      {ready, ready, ready, ready, ready, closed},

		{Kind: Fail}: failure, {Kind: AsyncError}: failure, {Kind: LastWQE}: failure, {Kind: FatalCompletion}: failure,
		{Kind: ErrorCompletion}: query, {Kind: FlushCompletion}: query,
		{Kind: Pending}: grace, {Kind: Drain}: grace,

		{Kind: Abort}:  {reset, fails, fails, {Failed, NoTimer, EnterError}, stopped, closed},
		{Kind: Posted}: {{Reset, CheckTimer, 0}, {Connecting, CheckTimer, 0}, {Ready, CheckTimer, 0}, failed, stopped, closed},
		{Kind: Due}:    {reset, connecting, ready, {Failed, OverdueTimer, 0}, stopped, closed},
		{Kind: Stop}:   {stops, stops, stops, stopped, stopped, closed},
		{Kind: Close}:  {closes, closes, closes, closed, closed, closed},

		{Kind: Asking}: unchanged, {Kind: Survived}: unchanged, {Kind: Unanswered}: unchanged, {Kind: ToldDevice}: unchanged,
		{Kind: Expired}: unchanged, {Kind: Explain}: unchanged, {Kind: Presume}: unchanged, {Kind: Report}: unchanged,
		{Kind: GaveUp}: unchanged,
	}
	for kind := range Close + 1 {
		if kind != Advance {
			require.Contains(t, table, Event{Kind: kind})
		}
	}
	for event, cells := range table {
		for from, want := range cells {
			s, actions := Step(State{Phase: Phase(from)}, event)
			assert.Equal(t, want, cell{s.Phase, s.Timer, actions}, "%+v in phase %d", event, from)
		}
	}
}

func TestSequences(t *testing.T) {
	first := func(kind Kind) Event { return Event{Kind: kind, Cause: errFirst} }
	second := func(kind Kind) Event { return Event{Kind: kind, Cause: errSecond} }
	bare := func(kinds ...Kind) (events []Event) {
		for _, kind := range kinds {
			events = append(events, Event{Kind: kind})
		}
		return events
	}
	for name, c := range map[string]struct {
		events []Event
		want   State
		last   Actions
	}{
		"the first cause stands": {
			[]Event{first(Fail), second(FatalCompletion), second(Explain)}, State{Phase: Failed, Cause: errFirst, Reported: true}, 0,
		},
		"but for an event's, which a completion replaces": {
			[]Event{first(AsyncError), second(FatalCompletion), first(FatalCompletion)}, State{Phase: Failed, Cause: errSecond, Reported: true}, 0,
		},
		"and a flush does not": {
			[]Event{first(AsyncError), {Kind: FatalCompletion}}, State{Phase: Failed, Cause: errFirst, Provisional: true}, 0,
		},
		"an event after the completion adds nothing": {
			[]Event{first(FatalCompletion), second(AsyncError)}, State{Phase: Failed, Cause: errFirst, Reported: true}, 0,
		},
		"the user's abort has no cause": {[]Event{{Kind: Abort}, first(Abort)}, State{Phase: Failed, Aborted: true}, EnterError},
		"and does not hide a failure":   {[]Event{first(Fail), {Kind: Abort}, {Kind: Close}}, State{Phase: Closed, Cause: errFirst}, 0},
		"a survivor forgets":            {append([]Event{first(ErrorCompletion)}, bare(Asking, Survived)...), State{Phase: Ready}, 0},
		"unless more failed as it was asked": {
			[]Event{first(ErrorCompletion), {Kind: Asking}, second(ErrorCompletion), {Kind: Survived}},
			State{Phase: Ready, Cause: errFirst, Reported: true, Suspected: true}, 0,
		},
		"one query serves many completions":   {bare(ErrorCompletion, ErrorCompletion), State{Phase: Ready, Suspected: true}, 0},
		"a flush decides if the device won't": {bare(FlushCompletion, Asking, Unanswered), State{Phase: Failed, Flushed: true}, Notify | EnterError},
		"a post is checked on":                {bare(Posted, Expired), State{Phase: Ready}, Query},
		"the device has its grace":            {bare(Fail, Pending, Expired), State{Phase: Failed}, FlushIfIdle},
		"and no more after it is overdue":     {bare(Fail, Due, Drain, Expired), State{Phase: Failed, Draining: true}, Flush},
		"a reset keeps only the fallback": {
			append([]Event{second(Presume), first(AsyncError)}, bare(LastWQE, ToldDevice, Report, Drain, Restart)...),
			State{Fallback: errSecond, WasReset: true}, 0,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, actions := State{Phase: Ready}, Actions(0)
			for _, e := range c.events {
				s, actions = Step(s, e)
			}
			assert.Equal(t, c.want, s)
			assert.Equal(t, c.last, actions)
		})
	}
}

func everyEvent() (events []Event) {
	for kind := range Close + 1 {
		if kind != Advance && kind != Restart {
			events = append(events, Event{Kind: kind}, Event{Kind: kind, Cause: errFirst}, Event{Kind: kind, Cause: errSecond})
			continue
		}
		for phase := range Failed {
			events = append(events, Event{Kind: kind, Phase: phase})
		}
	}
	return events
}

// broken returns the rule that a step breaks, if any.
func broken(s State, e Event, next State, actions Actions) string {
	restarts, ends := e.Kind == Restart, s.Phase < Failed && next.Phase >= Failed
	switch {
	case next.Phase < s.Phase && (!restarts || s.Phase == Closed):
		return "only a restart lowers the phase, and never that of a closed QP"
	case (actions&Notify != 0) != (ends || restarts && e.Phase == Reset && s.Phase < Failed):
		return "waiters hear of each end once"
	case ends && next.Phase == Failed && actions&EnterError == 0:
		return "the device hears of each failure"
	case actions&(EnterError|FlushIfIdle|Flush) != 0 && next.Phase != Failed:
		return "only a failed QP is stopped or flushed"
	case actions&Query != 0 && (actions != Query || next.Phase >= Failed):
		return "a query comes alone, and of a QP that has not failed"
	case next.Timer == CheckTimer && next.Phase >= Failed, next.Timer > CheckTimer && next.Phase != Failed:
		return "a timer ends with its phase"
	case s.Timer > CheckTimer && next.Phase == Failed && next.Timer < s.Timer && actions&(FlushIfIdle|Flush) == 0:
		return "nothing calls off a failed QP's flush"
	case next.Suspected && !s.Suspected && actions != Query, next.Suspected && next.Phase >= Failed:
		return "a suspicion is asked after, and ends with the QP"
	case s.Phase >= Failed && !restarts && s.Cause != nil && !s.Provisional && next.Cause != s.Cause:
		return "a failure keeps its cause"
	}
	return ""
}

func TestEveryEventInEveryReachableState(t *testing.T) {
	events, seen := everyEvent(), map[State]bool{{}: true}
	for todo := []State{{}}; len(todo) > 0; todo = todo[1:] {
		for _, e := range events {
			next, actions := Step(todo[0], e)
			if rule := broken(todo[0], e, next, actions); rule != "" {
				require.Fail(t, rule, fmt.Sprintf("%+v\non %+v\ngives %+v and actions %b", todo[0], e, next, actions))
			}
			if !seen[next] {
				seen[next], todo = true, append(todo, next)
			}
		}
	}
	t.Logf("%d states, %d events", len(seen), len(events))
}
