package clock

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	. "example.com/laneres/internal/testkit"
)

func TestTheCallersClockKeepsItsOffset(t *testing.T) {
	epoch := time.Unix(0, 0)
	read := Read(func() time.Time { return epoch })
	Equal(t, "an hour on", read.At(read.Real.Add(time.Hour)), epoch.Add(time.Hour))
}

func TestAWaitEndsBeforeTheDeadline(t *testing.T) {
	now := time.Now()
	ctx, cancel := context.WithDeadline(context.Background(), now.Add(time.Second))
	defer cancel()
	Equal(t, "with one", Within(ctx, now, time.Hour).Sub(now), 999*time.Millisecond)
	Equal(t, "with none", Within(context.Background(), now, time.Hour).Sub(now), time.Hour)
}

func TestAWatchdogMayGetItsFirstLimitLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w Watchdog
		start, barked := time.Now(), make(chan time.Time)
		w.Start(0, start, func() { barked <- time.Now() })
		time.Sleep(time.Minute)
		w.Restart(time.Second)
		Equal(t, "after", (<-barked).Sub(start), 61*time.Second)
	})
}
