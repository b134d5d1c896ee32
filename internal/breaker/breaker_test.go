package breaker

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	. "example.com/laneres/internal/testkit"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

func at(d time.Duration) time.Time { return noon.Add(d) }

// failing returns a breaker whose calls have failed so, one after another, at noon.
func failing(failures ...Failure) *Breaker {
	b := new(Breaker)
	for _, f := range failures {
		f.Cause = 1
		b.Fail(b.Start(noon), f, noon)
	}
	return b
}

func thrice(f Failure) *Breaker { return failing(f, f, f) }

// Calls end in a random order, until the first demotion. The reference looks at
// every call each time.
func TestRunsAgainstAReference(t *testing.T) {
	for seed := range uint64(500) {
		rng, b := rand.New(rand.NewPCG(seed, 0)), new(Breaker)
		ends := []byte("............") // pending, until a, f or d
		for range ends {
			b.Start(noon)
		}
		for _, i := range rng.Perm(len(ends)) {
			switch ends[i] = "afffd"[rng.IntN(5)]; ends[i] {
			case 'a':
				b.Accept(Call(i+1), noon)
			case 'f':
				b.Fail(Call(i+1), Failure{Cause: 1}, noon)
			default:
				b.Drop(Call(i + 1))
			}
			text := string(ends)
			accepted := strings.LastIndex(text, "a")
			from, to := strings.LastIndexAny(text[:i], "a.")+1, i+strings.IndexAny(text[i:]+".", "a.")
			demoted := ends[i] == 'f' && i > accepted && strings.Count(text[from:to], "f") >= 3
			Equal(t, text+": in doubt", b.Last() != 0, strings.Contains(text[accepted+1:], "f"))
			if Equal(t, text+": demoted", b.Open(), demoted); demoted {
				break
			}
		}
	}
}

func TestAProbeMustOutliveTheLongestFailure(t *testing.T) {
	for _, settle := range []func(*Breaker, time.Time){
		func(b *Breaker, now time.Time) { b.Start(now) },
		func(b *Breaker, now time.Time) { b.Turn(false, now) },
	} {
		b := failing(Failure{Took: 3 * time.Second}, Failure{}, Failure{})
		b.Start(noon)
		b.Drop(b.Start(at(time.Second))) // a later call is not the probe
		settle(b, at(3100*time.Millisecond))
		Equal(t, "not yet", b.Open(), true)
		settle(b, at(3101*time.Millisecond))
		Equal(t, "lifted", b.Open(), false)
	}
}

func TestOnlyACallThatStartedAfterTheRunLiftsIt(t *testing.T) {
	b := new(Breaker)
	early := b.Start(noon)
	calls := []Call{b.Start(noon), b.Start(noon), b.Start(noon), b.Start(noon)}
	for _, call := range calls[:3] {
		b.Fail(call, Failure{Cause: 1}, noon)
	}
	b.Accept(early, noon)
	Equal(t, "demoted", b.State(noon, true).Cause, 1)
	Equal(t, "the call that was already running is the probe", b.State(at(time.Second), true).Cause, 0)
}

func TestAnHourWithNoCallForgetsTheRun(t *testing.T) {
	b := thrice(Failure{})
	b.Turn(false, at(time.Hour))
	Equal(t, "open", b.Open(), false)
}

func TestABanGrowsWithTheOutage(t *testing.T) {
	b, long := new(Breaker), Failure{Cause: 1, Wait: time.Hour}
	first, second, third := b.Start(noon), b.Start(noon), b.Start(noon)
	b.Fail(second, Failure{Cause: 1, Repeat: true, Wait: time.Hour}, noon)
	Equal(t, "a retry is no witness", b.Open(), false)
	b.Fail(first, long, noon)
	b.Fail(third, long, at(5*time.Second))
	b.Fail(b.Start(at(10*time.Second)), long, at(10*time.Second))
	Equal(t, "1 s, and four times 10 s", b.State(at(51*time.Second-1), true), State{Cause: 1, Since: noon, Wait: time.Hour - 41*time.Second + 1, Forbidden: true})
	Equal(t, "and no longer", b.State(at(51*time.Second), true).Forbidden, false)
}

func TestOnlyARunOfLongWaitsBans(t *testing.T) {
	long, short := Failure{Wait: time.Minute}, Failure{Wait: time.Second}
	Equal(t, "long", thrice(long).State(noon, true).Forbidden, true)
	Equal(t, "the last alone", failing(short, short, long).State(noon, true).Forbidden, false)
	Equal(t, "then a short one", failing(long, long, long, short).State(noon, true).Forbidden, false)
}

func TestAnOlderFailureIsHeardOnlyForALongerWait(t *testing.T) {
	for wait, want := range map[time.Duration]uint8{time.Second: 1, time.Minute: 1, time.Hour: 2} {
		b := new(Breaker)
		older := b.Start(noon)
		b.Fail(b.Start(noon), Failure{Cause: 1, Wait: time.Minute}, noon)
		b.Fail(older, Failure{Cause: 2, Wait: wait}, noon)
		Equal(t, wait.String(), b.State(noon, true).Cause, want)
	}
}

func TestWhenTimeAloneBringsAProbe(t *testing.T) {
	for name, c := range map[string]struct {
		last Failure
		want time.Duration
	}{
		"a quick failure": {Failure{Took: time.Second}, 10 * time.Second},
		"a short wait":    {Failure{Wait: time.Second}, 10 * time.Second},
		"a lasting one":   {Failure{Lasting: true}, time.Minute},
		"a long wait":     {Failure{Wait: time.Hour}, time.Minute},
		"a slow one":      {Failure{Took: 2 * time.Second}, 0},
	} {
		b := failing(Failure{}, Failure{}, Failure{}, c.last)
		b.Turn(true, noon)
		var first time.Duration
		for d := 2 * time.Minute; d > 0; d -= time.Second {
			if b.State(at(d), true).Due {
				first = d
			}
			Equal(t, name+": never for a reader", b.State(at(d), false).Due, false)
		}
		Equal(t, name, first, c.want)
	}
}

func TestAReaderForgetsOnlyALoneWait(t *testing.T) {
	wait := Failure{Wait: time.Second}
	Equal(t, "one", failing(wait).State(at(time.Second), false).Cause, 0)
	Equal(t, "three", thrice(wait).State(at(time.Second), false).Cause, 1)
}

func TestAnOutageDatesFromItsFirstFailure(t *testing.T) {
	b, long := failing(Failure{}), Failure{Cause: 1, Wait: time.Hour}
	for range 3 {
		b.Fail(b.Start(at(10*time.Second)), long, at(10*time.Second))
	}
	b.Start(at(10 * time.Second)) // which starts a new run, too short to confirm anything
	b.Fail(b.Start(at(10*time.Second)), Failure{Cause: 1, Wait: time.Hour, Late: true}, at(10*time.Second))
	Equal(t, "banned", b.State(at(50*time.Second), true).Forbidden, true)
}

func TestAnOlderSuccessLeavesTheLastFailure(t *testing.T) {
	b := new(Breaker)
	b.Start(noon)
	calls := []Call{b.Start(noon), b.Start(noon), b.Start(noon)}
	b.Drop(calls[2])
	b.Fail(calls[0], Failure{Cause: 1, Lasting: true}, noon)
	b.Accept(1, noon)
	Equal(t, "cause", b.Last(), 1)
}

func TestAFailureWithNoWaitHasNoEndToProbeAt(t *testing.T) {
	b := new(Breaker)
	b.Fail(b.Start(noon), Failure{Cause: 1, Lasting: true}, noon)
	b.Turn(true, noon)
	b.Fail(b.Start(noon), Failure{Cause: 1, Lasting: true, Repeat: true}, at(time.Second))
	Equal(t, "due", b.State(at(2*time.Second), true).Due, false)
}

func TestALoneSlowFailureIsProbedAfterAMinute(t *testing.T) {
	Equal(t, "due", failing(Failure{Lasting: true, Took: time.Minute}).State(at(time.Minute), true).Due, true)
}

func TestACallThatShowedNothingDoesNotBackdateAnOutage(t *testing.T) {
	long := Failure{Cause: 1, Wait: time.Hour}
	b := new(Breaker)
	calls := []Call{b.Start(noon), b.Start(noon), b.Start(noon), b.Start(noon)}
	b.lifts, b.liftedAt = 1, noon // so that one claim does not demote
	b.Fail(calls[0], long, noon)
	b.Drop(calls[1])
	for _, call := range append(calls[2:], b.Start(noon), b.Start(noon), b.Start(noon)) {
		b.Fail(call, long, noon)
	}
	Equal(t, "banned, then and a second on", [2]bool{b.State(noon, true).Forbidden, b.State(at(time.Second), true).Forbidden}, [2]bool{true, false})
}

func TestAnOldProbeDoesNotLiftANewDemotion(t *testing.T) {
	b := thrice(Failure{})
	var calls []Call
	for range 8 { // the first is the probe, and never ends
		calls = append(calls, b.Start(noon))
	}
	b.Accept(calls[1], noon)
	for _, call := range calls[2:] {
		b.Fail(call, Failure{Cause: 1}, noon)
	}
	Equal(t, "demoted", b.State(at(time.Minute), true).Cause, 1)
}
