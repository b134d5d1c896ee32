package laneres_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

var (
	background = context.Background()
	noon       = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)
	errOwn     = errors.New("the caller's own error")

	local  = Declaration{ID: "local", Cost: Free, Local: true, Window: 4096, Reserve: 1100}
	hosted = Declaration{ID: "hosted", Cost: Paid, Window: 30000, Reserve: 4000, Credential: "api.key"}
)

func resolverOf(lanes ...Declaration) *Resolver { return Must(New(lanes...)) }

// plainLanes returns equal lanes that need nothing, which rank as they are given.
func plainLanes(ids ...ID) (lanes []Declaration) {
	for _, id := range ids {
		lanes = append(lanes, Declaration{ID: id, Cost: Free, Local: true, Window: 32000, Reserve: 1000})
	}
	return lanes
}

func numbered(n int) (ids []ID) {
	for i := range n {
		ids = append(ids, ID(fmt.Sprint("lane-", i)))
	}
	return ids
}

func with(d Declaration, change func(*Declaration)) Declaration {
	change(&d)
	return d
}

// authorized is a request that hosted may serve.
func authorized() Request {
	return Request{Role: "chat", Tokens: 1000, Consent: Granted(), Credentials: CredentialMap{"api.key": CredentialAuthorized}}
}

func at(t time.Time) func() time.Time { return func() time.Time { return t } }

func healthOf(known map[ID]Health) func(ID) Health { return func(id ID) Health { return known[id] } }

func overflow(input, window int) *Failure {
	return &Failure{Cause: TooLarge, Input: input, Window: window}
}

func limited(wait time.Duration) *Failure { return &Failure{Cause: RateLimited, RetryAfter: wait} }

// A spyStore records what it is asked.
type spyStore struct {
	states CredentialMap
	errs   map[CredentialID]error

	mu           sync.Mutex
	looked, read []CredentialID
}

func (s *spyStore) Present(ctx context.Context, id CredentialID) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.looked = append(s.looked, id)
	return Must(s.states.Present(ctx, id)), s.errs[id]
}

func (s *spyStore) State(_ context.Context, id CredentialID) (CredentialState, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.read = append(s.read, id)
	return s.states[id], s.errs[id]
}

// A script gives each lane's answers in turn, and repeats the last. A lane with
// none succeeds.
type script map[ID][]error

func (s script) callback() func(context.Context, *Call) error {
	calls := map[ID]int{}
	return func(_ context.Context, c *Call) error {
		id := c.Lane().ID()
		if calls[id]++; len(s[id]) == 0 {
			return nil
		}
		return s[id][min(calls[id], len(s[id]))-1]
	}
}

// A rig is a service: plain lanes, a Board, and a request that never waits.
type rig struct {
	*Resolver
	req Request
}

func rigOf(ids ...ID) *rig {
	return &rig{resolverOf(plainLanes(ids...)...), Request{Tokens: 1000, Board: new(Board), Patience: -1}}
}

func (r *rig) serve(callback func(context.Context, *Call) error) (Receipt, error) {
	return r.Serve(background, r.req, callback)
}

// play serves one turn, and returns the lanes that were called.
func (r *rig) play(s script) string {
	receipt, _ := r.serve(s.callback())
	return called(receipt)
}

func (r *rig) name() ID {
	lane, _ := r.Name(background, r.req)
	return lane.ID()
}

func (r *rig) row(id ID) Row {
	rows := Must(r.Explain(background, r.req)).Rows
	return rows[slices.IndexFunc(rows, func(row Row) bool { return row.Lane.ID() == id })]
}

func called(r Receipt) string {
	var ids []string
	for _, a := range r.Attempts {
		ids = append(ids, string(a.Decision.Lane().ID()))
	}
	return strings.Join(ids, " ")
}

// summary lists refusals as "lane:reason".
func summary(refusals []*Refusal) string {
	var parts []string
	for _, r := range refusals {
		parts = append(parts, fmt.Sprintf("%s:%s", r.Lane.ID(), r.Reason))
	}
	return strings.Join(parts, " ")
}

func wantIs(t testing.TB, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Errorf("got error %v, want %v", err, target)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("got no error, want one with %q", parts)
		return
	}
	WantText(t, err.Error(), parts...)
}
