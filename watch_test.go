package laneres_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

const (
	word       = "data: {\"choices\":[{\"delta\":{\"content\":\"hi\"}}]}\n\n"
	stop       = "data: {\"choices\":[{\"finish_reason\":\"stop\"}]}\n\n"
	metered    = "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":1000,\"completion_tokens\":100}}\n\n"
	errorEvent = "data: {\"error\":{\"code\":429}}\n\n"
)

var eventStream = map[string][]string{"Content-Type": {"text/event-stream"}}

// get reads a reply to its end, as an SDK that notices nothing would.
func get(ctx context.Context, status int, body string) {
	watched := Watch(ctx, status, eventStream, io.NopCloser(strings.NewReader(body)))
	_, _ = io.Copy(io.Discard, watched)
	_ = watched.Close()
}

func TestWhatWatchedRepliesMakeOfACall(t *testing.T) {
	type reply struct {
		status int
		body   string
	}
	good, busy := reply{200, word + stop + metered}, reply{429, ""}
	inner := errorOf(resolverOf(hosted).Resolve(background, Request{}))
	for name, c := range map[string]struct {
		replies []reply
		returns error
		want    string
	}{
		"a good reply":                {[]reply{good}, nil, "a (succeeded) 1.5"},
		"two":                         {[]reply{good, good}, nil, "a (succeeded) 3"},
		"one with no usage":           {[]reply{good, {200, word + stop}}, nil, "a (succeeded) 7"},
		"an error status, and nil":    {[]reply{busy}, nil, "a (failed: rate-limited) 0"},
		"or the SDK's own error":      {[]reply{busy}, errOwn, "a (failed: rate-limited) 0"},
		"or a cause":                  {[]reply{busy}, Declined, "a (failed: declined) 0"},
		"or a skip":                   {[]reply{busy}, Skip(nil), "a (skipped) 0"},
		"or a nested turn's answer":   {[]reply{busy}, inner, "a (abandoned) 7"},
		"the SDK's own retry":         {[]reply{busy, {200, word}, good}, nil, "a (succeeded) 7"},
		"a side request":              {[]reply{good, busy}, nil, "a (succeeded) 1.5"},
		"that the callback needed":    {[]reply{good, busy}, errOwn, "a (failed: rate-limited) 1.5"},
		"after a broken reply":        {[]reply{good, {200, word}, busy}, nil, "a (failed: rate-limited) 7"},
		"after a refusal":             {[]reply{{200, `data: {"stop_reason":"refusal"}`}, busy}, nil, "a (failed: declined) 7"},
		"then a timeout":              {[]reply{good}, TooSlow, "a (failed: too-slow) 7"},
		"usage before the output":     {[]reply{{200, metered + word + stop}}, nil, "a (succeeded) 7"},
		"an error with its usage":     {[]reply{{200, `{"error":"busy","usage":{"input_tokens":1000}}`}}, nil, "a (failed: overloaded) 1"},
		"a stream cut short":          {[]reply{{200, word + metered}}, nil, "a (failed: unreachable) 7"},
		"an error as the first event": {[]reply{{200, errorEvent}}, nil, "a (failed: rate-limited) 0"},
		"or as a later one":           {[]reply{{200, word + errorEvent}}, nil, "a (failed: rate-limited) 7"},
		"a first event cut short":     {[]reply{{200, word[:20]}}, nil, "a (failed: unreachable) 7"},
		"an empty body":               {[]reply{{200, ""}}, nil, "a (failed: unreachable) 0"},
		"a refusal with its usage":    {[]reply{{200, `data: {"stop_reason":"refusal","usage":{"input_tokens":1000}}`}}, nil, "a (failed: declined) 1"},
	} {
		onWallet(t, 100, func(t *testing.T, r *rig, w *spyWallet) {
			r.req.MaxAttempts = 1
			receipt, _ := r.serve(func(ctx context.Context, call *Call) error {
				for _, reply := range c.replies {
					get(ctx, reply.status, reply.body)
					Equal(t, name+": Failure", call.Failure() == nil, strings.Contains(reply.body, stop))
				}
				return c.returns
			})
			Equal(t, name, fmt.Sprint(receipt, " ", w.Spent()), c.want)
		})
	}
}

func TestUsedReplacesWhatWatchRead(t *testing.T) {
	for used, want := range map[Usage]Usage{{Input: 5}: {Input: 5}, {}: {Input: 1000, Output: 100}} {
		receipt := Must(rigOf("a").serve(func(ctx context.Context, c *Call) error {
			c.Used(used)
			get(ctx, 200, word+stop+metered)
			return nil
		}))
		Equal(t, "usage", receipt.Attempts[0].Usage, want)
	}
}

// A drip is a provider that sends a piece each second, and then hangs.
type drip struct {
	ctx    context.Context
	pieces []string
}

func (d *drip) Read(p []byte) (n int, err error) {
	if len(d.pieces) == 0 {
		return 0, hang(d.ctx)
	}
	select {
	case <-time.After(time.Second):
		n, d.pieces = copy(p, d.pieces[0]), d.pieces[1:]
		return n, nil
	case <-d.ctx.Done():
		return 0, d.ctx.Err()
	}
}

func TestTheClockUnderWatch(t *testing.T) {
	times := func(piece string, n int) []string { return slices.Repeat([]string{piece}, n) }
	for name, c := range map[string]struct {
		kind   string
		pieces []string
		reader time.Duration // between its reads
		want   string
	}{
		"a model that thinks": {"text/event-stream", times(word, 10), 0, "a (failed: too-slow) 12.5s"},
		"comments":            {"text/event-stream", times(": wait\n\n", 10), 0, "a (failed: too-slow) 2.5s"},
		"pings":               {"text/event-stream", times("event: ping\ndata: {}\n\ndata: {\"type\":\"ping\"}\n\n", 10), 0, "a (failed: too-slow) 2.5s"},
		"blank lines":         {"application/json", times("\n", 10), 0, "a (failed: too-slow) 2.5s"},
		"a streamed array":    {"application/json", append([]string{"["}, times("{},", 9)...), 0, "a (failed: too-slow) 12.5s"},
		"audio":               {"audio/mpeg", times("\xff", 10), 0, "a (failed: too-slow) 12.5s"},
		"a slow client":       {"text/event-stream", []string{word, word, stop}, time.Hour, "a (succeeded) 3h0m5.5s"},
		"of comments":         {"text/event-stream", times(": wait\n\n", 10), time.Hour, "a (failed: too-slow) 2h0m2.5s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := rigOf("a")
			r.req.Timeout = 2500 * time.Millisecond
			receipt, err := r.serve(func(ctx context.Context, _ *Call) error {
				body := Watch(ctx, 200, map[string][]string{"Content-Type": {c.kind}}, io.NopCloser(&drip{ctx, c.pieces}))
				for errorOf(body.Read(make([]byte, 999))) == nil {
					time.Sleep(c.reader)
				}
				return nil
			})
			Equal(t, name, fmt.Sprint(receipt, " ", receipt.Attempts[0].Took), c.want)
			Equal(t, "passes for the client's leaving", errors.Is(err, context.Canceled), false)
		})
	}
}

func TestAStallAfterAWatchedReply(t *testing.T) {
	for status, want := range map[int]string{401: "a (failed: unauthorized) 1s", 200: "a (failed: too-slow) 1s"} {
		synctest.Test(t, func(t *testing.T) {
			r := rigOf("a")
			r.req.Timeout = time.Second
			receipt, _ := r.serve(func(ctx context.Context, _ *Call) error {
				get(ctx, status, word+stop)
				return errors.Join(hang(ctx), context.Cause(ctx))
			})
			Equal(t, "receipt", fmt.Sprint(receipt, " ", receipt.Attempts[0].Took), want)
		})
	}
}

func TestStoppingEarlyFailsNothing(t *testing.T) {
	for name, stop := range map[string]func(body io.Closer, cancel func()){
		"Close":  func(body io.Closer, _ func()) { _ = body.Close() },
		"cancel": func(_ io.Closer, cancel func()) { cancel() },
	} {
		onWallet(t, 100, func(t *testing.T, r *rig, w *spyWallet) {
			receipt, _ := r.serve(func(ctx context.Context, _ *Call) error {
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()
				body := Watch(ctx, 200, eventStream, io.NopCloser(io.MultiReader(strings.NewReader(word), iotest.ErrReader(errOwn))))
				Must(body.Read(make([]byte, 999)))
				stop(body, cancel)
				Equal(t, name+": the source's own error", errorOf(body.Read(make([]byte, 1))), errOwn)
				return nil
			})
			Equal(t, name, fmt.Sprint(receipt, " ", w.Spent()), "a (succeeded) 7")
		})
	}
}

func TestAnErrorsBodyPassesThrough(t *testing.T) {
	long := `{"error":"insufficient balance"}` + strings.Repeat(" ", 2<<20)
	for _, c := range []struct {
		header map[string][]string
		end    error
		body   string
		want   Cause
	}{
		{nil, io.EOF, long, OutOfQuota},
		{nil, errOwn, long[:40], OutOfQuota},
		{map[string][]string{"content-encoding": {"br"}}, io.EOF, long[:40], RateLimited},
	} {
		_, err := rigOf("a").serve(func(ctx context.Context, _ *Call) error {
			got, err := io.ReadAll(Watch(ctx, 429, c.header, io.NopCloser(io.MultiReader(strings.NewReader(c.body), iotest.ErrReader(c.end)))))
			Equal(t, "the body and its end", string(got) == c.body && cmp.Or(err, io.EOF) == c.end, true)
			return nil
		})
		wantIs(t, err, c.want)
	}
	var none context.Context
	wantIs(t, errorOf(io.ReadAll(Watch(none, 200, nil, nil))), Unreachable)
	connection := io.NopCloser(new(strings.Reader))
	Equal(t, "a change of protocol", Watch(background, 101, nil, connection), connection)
}

func TestTheClockRunsAgainAfterAWholeDocument(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigOf("a")
		r.req.Timeout = time.Second
		receipt, _ := r.serve(func(ctx context.Context, _ *Call) error {
			Must(0, json.NewDecoder(Watch(ctx, 200, nil, io.NopCloser(strings.NewReader(`{"a":1}`)))).Decode(new(struct{})))
			return hang(ctx)
		})
		Equal(t, "took", receipt.Attempts[0].Took, time.Second)
	})
}

func TestABrokenConnectionIsUnreachableUnlessTheCallerLeft(t *testing.T) {
	cancelled, cancel := context.WithCancel(background)
	cancel()
	for ctx, want := range map[context.Context]bool{background: true, cancelled: false} {
		body := io.NopCloser(io.MultiReader(strings.NewReader(word), iotest.ErrReader(errOwn)))
		_, err := io.ReadAll(Watch(ctx, 200, nil, body))
		wantIs(t, err, errOwn)
		Equal(t, "unreachable", errors.Is(err, Unreachable), want)
	}
}

func TestTheClockStartsAfreshWhenABodyEnds(t *testing.T) {
	for name, c := range map[string]struct {
		pieces []string
		end    func(io.ReadCloser)
		want   time.Duration
	}{
		"at its last byte, with no Close": {[]string{word, errorEvent}, func(b io.ReadCloser) { _, _ = io.ReadAll(b) }, 7 * time.Second},
		"at an early Close":               {[]string{": wait\n\n"}, func(b io.ReadCloser) { Must(b.Read(make([]byte, 99))); Must(0, b.Close()) }, 6 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := rigOf("a")
			r.req.Timeout = 5 * time.Second
			receipt, _ := r.serve(func(ctx context.Context, _ *Call) error {
				c.end(Watch(ctx, 200, eventStream, io.NopCloser(&drip{ctx, c.pieces})))
				return hang(ctx)
			})
			Equal(t, name, receipt.Attempts[0].Took, c.want)
		})
	}
}

func TestAFailedBodyFailsItsCallOnce(t *testing.T) {
	Must(rigOf("a").serve(func(ctx context.Context, _ *Call) error {
		failed := Watch(ctx, 200, eventStream, io.NopCloser(strings.NewReader(errorEvent)))
		Equal(t, "an empty read", errorOf(failed.Read(nil)), nil)
		wantIs(t, errorOf(io.ReadAll(failed)), RateLimited)
		get(ctx, 200, word+stop)
		wantIs(t, errorOf(io.ReadAll(failed)), RateLimited)
		return nil
	}))
}

func TestACancellationAfterTheFinalEventIsOnlyTheEnd(t *testing.T) {
	ctx, cancel := context.WithCancel(background)
	cancel()
	body := io.NopCloser(io.MultiReader(strings.NewReader(word+stop), iotest.ErrReader(ctx.Err())))
	Equal(t, "error", errorOf(io.ReadAll(Watch(ctx, 200, eventStream, body))), nil)
}
