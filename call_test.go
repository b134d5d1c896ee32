package laneres

import (
	"context"
	"testing"
	"time"
)

// A pending timer cannot be seen from outside, so this test is inside.
func TestNoTimerOutlivesItsCall(t *testing.T) {
	r, err := New(Declaration{ID: "a", Cost: Free, Local: true, Window: 10, Reserve: 1})
	if err != nil {
		t.Fatal(err)
	}
	for name, end := range map[string]func(*Call){
		"returns": func(*Call) {}, "commits": (*Call).Commit, "panics": func(*Call) { panic("on purpose") },
	} {
		var call *Call
		func() {
			defer func() { _ = recover() }()
			_, _ = r.Serve(t.Context(), Request{Tokens: 1, Timeout: time.Hour, Idle: time.Hour}, func(_ context.Context, c *Call) error {
				call = c
				end(c)
				return nil
			})
		}()
		if call.Commit(); call.timer.Stop() {
			t.Errorf("a callback that %s leaves its timer running", name)
		}
	}
}
