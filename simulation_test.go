package laneres_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "example.com/laneres"
)

// The simulation runs a service in virtual time, once through Serve and once
// through a chain that tries the same lanes in order, with no memory and no
// retries. Both meet the same seeded arrivals. See docs/serving.md.
const (
	arrivalsPerSecond = 50
	calm              = time.Minute // before the fault, and after it
	longFault         = 5 * time.Minute
	firstOutput       = 300 * time.Millisecond
	quickFailure      = 50 * time.Millisecond
	callTimeout       = 10 * time.Second
)

// A simCall is one call to a simulated lane while the fault is on.
type simCall struct {
	lane, tokens int
	rng          *rand.Rand
	sim          *simulation
}

// A behaviour gives a call's failure, or nil. TooSlow stands for a hang, and
// errBreaks for a stream that dies at a random point.
type behaviour func(simCall) error

var errBreaks = fmt.Errorf("in mid-stream: %w", Unreachable)

type simulation struct {
	lanes    int
	duration time.Duration
	fault    behaviour
	start    time.Time

	mu                       sync.Mutex
	turns, turnsInFault      int
	lost, elsewhere          int // turns; elsewhere counts only those that began in the fault
	callsInFault, failed     int
	back                     time.Duration // from recovery until the last turn that went elsewhere
	allowance                float64       // for faults with a state
	allowanceAt              time.Time
	statedOnce, usesResolver bool
}

func (s *simulation) inFault() bool {
	since := time.Since(s.start)
	return since >= calm && since < calm+s.duration
}

func (s *simulation) call(ctx context.Context, c simCall, commit func()) (err error) {
	s.mu.Lock()
	if s.inFault() {
		s.callsInFault++
		if err = s.fault(c); err != nil {
			s.failed++
		}
	}
	s.mu.Unlock()
	stream := 5*time.Second + time.Duration(c.rng.Int64N(int64(25*time.Second)))
	switch err {
	case nil:
	case errBreaks:
		stream = time.Duration(c.rng.Int64N(int64(stream)))
	case TooSlow:
		return Transport(hang(ctx))
	default:
		time.Sleep(quickFailure)
		return err
	}
	time.Sleep(firstOutput)
	commit()
	time.Sleep(stream)
	return err
}

// chain returns the lane that served, or -1.
func (s *simulation) chain(c simCall) int {
	for c.lane = range s.lanes {
		ctx, cancel := context.WithTimeout(background, callTimeout)
		committed := false
		err := s.call(ctx, c, func() { committed = true })
		if cancel(); err == nil {
			return c.lane
		} else if committed {
			break
		}
	}
	return -1
}

func (s *simulation) serve(r *rig, c simCall) int {
	req := Request{Tokens: c.tokens, Board: r.req.Board, Timeout: callTimeout}
	if _, err := r.Serve(background, req, func(ctx context.Context, call *Call) error {
		c.lane = int(call.Lane().ID()[0] - 'a')
		return s.call(ctx, c, call.Commit)
	}); err != nil {
		return -1
	}
	return c.lane
}

func (s *simulation) run(*testing.T) {
	var wg sync.WaitGroup
	r, rng := rigOf([]ID{"a", "b", "c"}[:s.lanes]...), rand.New(rand.NewPCG(7, 8))
	for s.start = time.Now(); time.Since(s.start) < 2*calm+s.duration; s.turns++ {
		time.Sleep(time.Duration(rng.ExpFloat64() * float64(time.Second) / arrivalsPerSecond))
		c := simCall{tokens: 200 + int(1800*rng.ExpFloat64())%20000, rng: rand.New(rand.NewPCG(rng.Uint64(), 0)), sim: s}
		inFault, recovered := s.inFault(), time.Since(s.start)-calm-s.duration
		wg.Go(func() {
			var lane int
			if s.usesResolver {
				lane = s.serve(r, c)
			} else {
				lane = s.chain(c)
			}
			s.tally(lane, inFault, recovered)
		})
	}
	wg.Wait()
}

func (s *simulation) tally(lane int, inFault bool, recovered time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if inFault {
		s.turnsInFault++
	}
	if lane < 0 {
		s.lost++
	}
	if lane > 0 && inFault {
		s.elsewhere++
	} else if lane > 0 {
		s.back = max(s.back, recovered)
	}
}

func always(err error) behaviour { return func(simCall) error { return err } }

func firstLane(fault behaviour) behaviour {
	return func(c simCall) error {
		if c.lane > 0 {
			return nil
		}
		return fault(c)
	}
}

func flaky(c simCall) error { return map[bool]error{true: Overloaded}[c.rng.Float64() < 0.3] }

func smallWindow(c simCall) error {
	if c.tokens+1000 > 4096 {
		return overflow(c.tokens, 4096)
	}
	return nil
}

func falseWindow(c simCall) error {
	if c.sim.statedOnce {
		return nil
	}
	c.sim.statedOnce = true
	return overflow(25000, 4000)
}

// bucket allows 55 calls a second in bursts of 10, and rounds its wait up to unit.
func bucket(unit time.Duration) behaviour {
	return func(c simCall) error {
		s := c.sim
		s.allowance, s.allowanceAt = min(10, s.allowance+55*time.Since(s.allowanceAt).Seconds()), time.Now()
		if s.allowance < 1 {
			return limited(time.Duration((1-s.allowance)/55*float64(time.Second)).Truncate(unit) + unit)
		}
		s.allowance--
		return nil
	}
}

func ratio(a, b int) float64 { return float64(a) / float64(b) }

var faultTable = []struct {
	name     string
	lanes    int
	duration time.Duration
	fault    behaviour
	met      func(ours, chain *simulation) bool
}{
	{"first lane down", 3, longFault, firstLane(always(Unreachable)), func(ours, chain *simulation) bool {
		return ratio(ours.failed, chain.failed) <= 0.02 && ours.back <= 12*time.Second
	}},
	{"first lane hangs", 3, longFault, firstLane(always(TooSlow)), func(ours, chain *simulation) bool {
		return ratio(ours.failed, chain.failed) <= 0.05 && ours.back <= 25*time.Second
	}},
	{"first lane fails 30% of calls", 3, longFault, firstLane(flaky), func(ours, _ *simulation) bool {
		return ratio(ours.elsewhere, ours.turnsInFault) <= 0.45
	}},
	{"first lane dies in each stream", 3, longFault, firstLane(always(errBreaks)), func(ours, _ *simulation) bool {
		return ratio(ours.lost, ours.turnsInFault) <= 0.025
	}},
	{"first lane's window is 4096", 3, longFault, firstLane(smallWindow), func(ours, chain *simulation) bool {
		return ratio(ours.failed, chain.failed) <= 0.01
	}},
	{"sole lane fails 30% of calls", 1, longFault, flaky, func(ours, _ *simulation) bool {
		return ratio(ours.lost, ours.turnsInFault) <= 0.035
	}},
	{"sole lane down for 2 s", 1, 2 * time.Second, always(Unreachable), func(ours, _ *simulation) bool {
		return ratio(ours.lost, ours.turnsInFault) <= 0.05
	}},
	{"sole lane rate limited, waits in seconds", 1, longFault, bucket(time.Second), func(ours, chain *simulation) bool {
		return ratio(ours.lost, chain.lost) <= 0.1
	}},
	{"sole lane rate limited, waits in milliseconds", 1, longFault, bucket(time.Millisecond), func(ours, chain *simulation) bool {
		return ratio(ours.lost, chain.lost) <= 0.1
	}},
	{"sole lane states a false window once", 1, longFault, falseWindow, func(_, chain *simulation) bool { return chain.lost == 1 }},
	{"all lanes down for 30 s", 3, 30 * time.Second, always(Unreachable), func(ours, chain *simulation) bool {
		return ratio(ours.callsInFault, chain.callsInFault) <= 1.25
	}},
}

func TestFaultTable(t *testing.T) {
	t.Parallel()
	for _, row := range faultTable {
		ours := &simulation{lanes: row.lanes, duration: row.duration, fault: row.fault, usesResolver: true}
		chain := &simulation{lanes: row.lanes, duration: row.duration, fault: row.fault}
		synctest.Test(t, ours.run)
		synctest.Test(t, chain.run)
		t.Logf("%s: %d turns, %d in the fault; ours/chain: lost %d/%d, failed calls %d/%d, calls %d/%d, elsewhere %d/%d, back in %.1f s",
			row.name, ours.turns, ours.turnsInFault, ours.lost, chain.lost, ours.failed, chain.failed,
			ours.callsInFault, chain.callsInFault, ours.elsewhere, chain.elsewhere, ours.back.Seconds())
		if !row.met(ours, chain) || ratio(ours.lost-chain.lost, ours.turns) > 0.002 {
			t.Errorf("%s: the requirement is not met", row.name)
		}
	}
}
