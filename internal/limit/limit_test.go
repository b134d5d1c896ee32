package limit

import (
	"testing"
	"time"

	. "example.com/laneres/internal/testkit"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

func at(d time.Duration) time.Time { return noon.Add(d) }

func (m *Meter) call(n Need, now time.Time) Entry {
	m.Take(n, now)
	defer m.End()
	return m.Start(n, now)
}

// waitFor returns how long after noon the meter has room.
func (m *Meter) waitFor(n Need, now time.Time) time.Duration {
	_, room := m.Room(n, now)
	return room.Sub(noon)
}

func TestAMinuteIsGivenBackAsItWasCounted(t *testing.T) {
	var m Meter
	tokens := func(n int) Need { return Limits{TPM: 100}.Need(n, 0, false) }
	m.Recount(m.call(tokens(90), noon), tokens(90), 10, noon)
	late := m.call(tokens(50), at(30*time.Second))
	Equal(t, "50 more", m.waitFor(tokens(50), at(30*time.Second)), time.Minute)
	Equal(t, "51 more", m.waitFor(tokens(51), at(time.Minute)), 90*time.Second)

	m.Recount(late, tokens(50), 20, at(2*time.Minute))
	m.call(tokens(100), at(2*time.Minute))
	Equal(t, "nothing comes back after its minute", m.waitFor(tokens(1), at(2*time.Minute)), 3*time.Minute)
}

func TestACallThatHasNotStartedHoldsItsPlace(t *testing.T) {
	var m Meter
	need := Limits{RPM: 1, Parallel: 1}.Need(1, 1, false)
	m.Take(need, noon)
	full, room := m.Room(need, at(time.Hour))
	Equal(t, "the limit that takes longest", full, Calls)
	Equal(t, "room", room, at(time.Hour+time.Minute))
	Equal(t, "idle", m.Idle(at(time.Hour)), false)
}

func TestAMeterIsIdleWhenItSaysNothing(t *testing.T) {
	for want, use := range map[time.Duration]func(*Meter){
		time.Minute:      func(m *Meter) { m.call(Limits{RPM: 9}.Need(1, 1, false), noon) },
		2 * time.Minute:  func(m *Meter) { m.call(Limits{TPM: 9}.Need(1, 1, false), at(time.Minute)) },
		10 * time.Minute: func(m *Meter) { m.Throttled(noon) },
	} {
		var m Meter
		use(&m)
		Equal(t, "before "+want.String(), m.Idle(at(want-1)), false)
		Equal(t, "at "+want.String(), m.Idle(at(want)), true)
	}
	var m Meter
	unlimited := Limits{}.Need(1, 1, false)
	m.Take(unlimited, noon)
	m.Start(unlimited, noon)
	Equal(t, "in flight", m.Idle(noon), false)
	m.End()
	Equal(t, "a lane with no limits counts nothing", m.Idle(noon), true)
}

func TestABucketLeaksAtTheDeclaredRate(t *testing.T) {
	b := bucket{time.Second, noon}
	b.add(1, 120, at(1010*time.Millisecond)) // just empty, so it keeps no credit
	b.add(1, 120, at(1010*time.Millisecond))
	Equal(t, "room", b.room(1, 120, at(1010*time.Millisecond)), at(1510*time.Millisecond))
}

func TestUsualTimeAndShare(t *testing.T) {
	var l Latency
	l.Add(time.Second)
	l.Add(1024 * time.Second)
	Equal(t, "a tenth of the way, in logarithms", l.Usual(), 2*time.Second)
	for usual, want := range map[time.Duration]float64{0: 1, time.Second: 1, 4 * time.Second: 0.125, time.Hour: leastShare} {
		Equal(t, usual.String(), Share(usual, time.Second), want)
	}
	Equal(t, "with none to compare", Share(time.Second, 0), 1)
}

func TestAnAmountThatFitsExactlyIsNotOver(t *testing.T) {
	var f Fund
	f.Hold(0.5, 1)
	settle, over := f.Hold(1, 1)
	Equal(t, "it only has to wait", settle == nil && !over, true)
}

func TestOnlyTheHeadOfAQueueWakesTheNext(t *testing.T) {
	var q Queue
	var places [3]Place
	var waiters [3]Waiter
	for i := range waiters {
		waiters[i] = Waiter{Arrival: uint64(i), Wake: make(chan struct{}, 1)}
		q.Join(&places[i], &waiters[i])
	}
	places[1].Leave()
	Equal(t, "woken by another's leaving", len(waiters[0].Wake), 0)
	places[0].Leave()
	Equal(t, "and by the head's", len(waiters[2].Wake), 1)
}

func TestAMeterKeepsOnlyTheLastMinute(t *testing.T) {
	var m Meter
	need := Limits{RPM: 100}.Need(1, 1, false)
	for d := time.Duration(0); d < time.Hour; d += time.Second {
		m.Room(need, at(d))
		m.call(need, at(d))
	}
	Equal(t, "entries", len(m.calls.entries), 60)
}

func TestAfterA429AShareFollowsTheRoomLeftInTheSecond(t *testing.T) {
	var m Meter
	burst := func(calls int, now time.Time) float64 {
		for range calls {
			m.call(Limits{RPM: 480}.Need(1, 1, false), now)
		}
		return m.Share(now.Add(transit))
	}
	Equal(t, "with no 429", burst(8, noon), 1)
	m.Throttled(at(time.Minute))
	for after, want := range map[time.Duration]float64{0: leastShare, 375 * time.Millisecond: 1.0 / 16, 750 * time.Millisecond: 1} {
		Equal(t, after.String()+" after one", m.Share(at(time.Minute+after)), want)
	}
	Equal(t, "a quarter in use", burst(2, at(2*time.Minute)), 1)
	Equal(t, "five eighths", burst(5, at(3*time.Minute)), 1.0/16)
}

func TestAClaimKeepsItsLimitsUntilOthersAreDeclared(t *testing.T) {
	var m Meter
	need := Limits{TPM: 10}.Need(50, 0, true)
	Equal(t, "none", m.Current(need), need)
	m.Declare(Limits{TPM: 40}, &Waiter{Arrival: 2})
	m.Declare(Limits{TPM: 20}, &Waiter{Arrival: 1})
	Equal(t, "the latest turn's", m.Current(need), Limits{TPM: 40}.Need(50, 0, true))
}
