package laneres_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

// A world is some lanes and everything that a request says about them, as data
// that a property can copy and change.
type world struct {
	resolver *Resolver
	lanes    map[ID]Declaration // each with a credential of its own name, or none
	req      Request
	keys     CredentialMap
	// The lanes that are not configured, vetoed, without a client, and down.
	off, vetoed, broken, down map[ID]bool
}

func pick[T any](rng *rand.Rand, options ...T) T { return options[rng.IntN(len(options))] }

func randomWorld(rng *rand.Rand) world {
	w := world{lanes: map[ID]Declaration{}, keys: CredentialMap{},
		off: map[ID]bool{}, vetoed: map[ID]bool{}, broken: map[ID]bool{}, down: map[ID]bool{}}
	ids := []ID{"a", "b", "c", "d", "e"}[:2+rng.IntN(4)]
	var lanes []Declaration
	for _, id := range ids {
		d := Declaration{
			ID: id, Cost: pick(rng, Free, Paid), Local: rng.IntN(2) == 0,
			Window: 2000 + rng.IntN(30000), Reserve: 100 + rng.IntN(1500), Credential: pick(rng, "", CredentialID(id)),
			Roles: pick(rng, nil, nil, []Role{"chat"}, []Role{"embed"}), Features: pick(rng, nil, []Feature{"tools"}),
			Quality: rng.IntN(3), Weight: rng.IntN(3), Price: Price{Input: float64(rng.IntN(2))},
		}
		lanes, w.lanes[id] = append(lanes, d), d
		w.keys[CredentialID(id)] = pick(rng, CredentialAuthorized, CredentialAuthorized, CredentialState(rng.IntN(4)))
		for _, facts := range []map[ID]bool{w.off, w.vetoed, w.broken, w.down} {
			facts[id] = rng.IntN(9) == 0
		}
	}
	w.resolver = resolverOf(lanes...)
	w.req = Request{
		Role: "chat", Work: pick(rng, Open, Bounded), Tokens: rng.IntN(12000), Output: pick(rng, 0, 0, 500),
		Needs: pick(rng, nil, nil, []Feature{"tools"}), MinQuality: pick(rng, 0, 0, 1), Scope: "book", Now: at(noon),
		Consent: pick(rng, Granted(), pick(rng, consentAxis...).value), Affinity: pick(rng, "", "x", "y"),
		Prefer: pick(rng, nil, []ID{pick(rng, ids...), "unknown", pick(rng, ids...)}),
	}
	return w
}

func (w world) request() (Request, *spyStore) {
	req, store := w.req, &spyStore{states: w.keys}
	req.Credentials = store
	req.Configured = func(id ID) bool { return !w.off[id] }
	req.Constructible = func(id ID) bool { return !w.broken[id] }
	req.Policy = func(_ context.Context, l Lane) error {
		if w.vetoed[l.ID()] {
			return errOwn
		}
		return nil
	}
	req.Health = func(id ID) Health {
		if w.down[id] {
			return Down(Overloaded, noon.Add(time.Hour))
		}
		return Health{}
	}
	return req, store
}

func (w world) permitted(id ID) bool {
	granted := slices.Contains(consentAxis, option[Consent]{w.req.Consent, 0})
	return (granted || w.lanes[id].Local && w.lanes[id].Cost == Free) && !w.vetoed[id]
}

// eligible is the slow and obvious statement of all five gates.
func (w world) eligible(id ID) bool {
	d, reserve := w.lanes[id], w.req.Output
	if reserve == 0 {
		reserve = d.Reserve
	}
	return !w.off[id] && (d.Roles == nil || d.Roles[0] == w.req.Role) && len(d.Features) >= len(w.req.Needs) &&
		d.Quality >= w.req.MinQuality && reserve <= d.Reserve && w.req.Tokens+reserve <= d.Window &&
		w.permitted(id) && (d.Credential == "" || w.keys[d.Credential] == CredentialAuthorized) && !w.broken[id] && !w.down[id]
}

// A subject is the resolver as the properties see it, so that each can also be
// shown a resolver that is wrong on purpose.
type subject struct {
	resolve func(*Resolver, Request) (Lane, Budget, []*Refusal)
	name    func(*Resolver, Request) Lane
}

var honest = subject{
	resolve: func(r *Resolver, req Request) (Lane, Budget, []*Refusal) {
		d, err := r.Resolve(background, req)
		if refusal := (*Refusal)(nil); errors.As(err, &refusal) {
			return Lane{}, d.Budget(), append(refusal.Others, refusal)
		}
		return d.Lane(), d.Budget(), d.Skipped()
	},
	name: func(r *Resolver, req Request) Lane {
		lane, _ := r.Name(background, req)
		if Must(r.Explain(background, req)).Lane != lane {
			panic("Explain and Name disagree")
		}
		return lane
	},
}

// tampering returns a subject whose Resolve is given a changed request.
func tampering(change func(*Resolver, *Request)) subject {
	return subject{name: honest.name, resolve: func(r *Resolver, req Request) (Lane, Budget, []*Refusal) {
		change(r, &req)
		return honest.resolve(r, req)
	}}
}

func (s subject) winner(w world) ID {
	req, _ := w.request()
	lane, _, _ := s.resolve(w.resolver, req)
	return lane.ID()
}

var properties = []struct {
	name  string
	holds func(subject, world) bool
	wrong subject
}{
	{"the budget belongs to the decided lane", budgetBelongs, subject{resolve: func(r *Resolver, req Request) (Lane, Budget, []*Refusal) {
		lane, _, refusals := honest.resolve(r, req)
		req.Work = 1 - req.Work // a second place works out the budget
		_, budget, _ := honest.resolve(r, req)
		return lane, budget, refusals
	}}},
	{"no gate widens", noGateWidens, tampering(func(_ *Resolver, req *Request) {
		if req.Consent == Granted() {
			req.Constructible = nil
		}
	})},
	{"preference admits nothing", preferenceAdmitsNothing, tampering(func(_ *Resolver, req *Request) {
		if req.Prefer != nil {
			req.Consent = Granted()
		}
	})},
	{"only a permitted lane's key is looked at", onlyPermittedKeys, tampering(func(r *Resolver, req *Request) {
		Must(req.Credentials.Present(background, r.Lanes()[0].Credential()))
	})},
	{"Name and Explain read no key", namingReadsNoKey, subject{name: func(r *Resolver, req Request) Lane {
		lane, _, _ := honest.resolve(r, req)
		return lane
	}}},
	{"Name agrees with Resolve", nameAgrees, tampering(func(_ *Resolver, req *Request) { req.Health = nil })},
	{"a remedy moves its lane past the reason", remediesWork, subject{resolve: func(r *Resolver, req Request) (Lane, Budget, []*Refusal) {
		lane, budget, refusals := honest.resolve(r, req)
		for _, refusal := range refusals {
			if refusal.Reason == KeyMissing {
				refusal.Remedy = RemedyGrantConsent
			}
		}
		return lane, budget, refusals
	}}},
}

func budgetBelongs(s subject, w world) bool {
	req, _ := w.request()
	lane, b, _ := s.resolve(w.resolver, req)
	if lane == (Lane{}) {
		return b == Budget{}
	}
	d := w.lanes[lane.ID()]
	return b.Lane() == lane && b.Window() == d.Window && b.Payload()+b.Reserve() == d.Window &&
		(b.Reserve() == req.Output || req.Output == 0 && b.Reserve() == d.Reserve) &&
		b.Admit(d.ID, req.Tokens) == nil && b.Admit(d.ID, b.Payload()+1) != nil && b.Admit("other", 1) != nil
}

func noGateWidens(s subject, w world) bool {
	if winner := s.winner(w); winner != "" {
		return w.eligible(winner)
	}
	return !slices.ContainsFunc(slices.Collect(maps.Keys(w.lanes)), w.eligible)
}

func preferenceAdmitsNothing(s subject, w world) bool {
	preferred := s.winner(w)
	if i := slices.IndexFunc(w.req.Prefer, func(id ID) bool { return id != "unknown" && w.eligible(id) }); i >= 0 {
		return preferred == w.req.Prefer[i]
	}
	w.req.Prefer = nil
	return preferred == s.winner(w)
}

func onlyPermittedKeys(s subject, w world) bool {
	req, store := w.request()
	s.resolve(w.resolver, req)
	s.name(w.resolver, req)
	return !slices.ContainsFunc(append(store.looked, store.read...), func(id CredentialID) bool { return !w.permitted(ID(id)) })
}

func namingReadsNoKey(s subject, w world) bool {
	req, store := w.request()
	s.name(w.resolver, req)
	return len(store.read) == 0
}

func nameAgrees(s subject, w world) bool {
	req, _ := w.request()
	named := s.name(w.resolver, req)
	key := named.Credential()
	return named.ID() == s.winner(w) || key != "" && w.keys[key] != CredentialAuthorized
}

func remediesWork(s subject, w world) bool {
	req, _ := w.request()
	winner, _, refusals := s.resolve(w.resolver, req)
	for _, before := range refusals {
		if before.Remedy == RemedyUseLocal {
			if !winner.Local() {
				return false
			}
			continue
		}
		req, _ := w.remedied(before).request()
		req.Prefer = []ID{before.Lane.ID()}
		_, _, after := s.resolve(w.resolver, req)
		if slices.ContainsFunc(after, func(r *Refusal) bool { return r.Lane == before.Lane && r.Reason == before.Reason }) {
			return false
		}
	}
	return true
}

// remedied does what a refusal's remedy says, and nothing else.
func (w world) remedied(r *Refusal) world {
	switch r.Remedy {
	case RemedyConfigure:
		w.off, w.req.Needs, w.req.MinQuality = nil, nil, 0
		if roles := w.lanes[r.Lane.ID()].Roles; roles != nil {
			w.req.Role = roles[0]
		}
	case RemedyShorten:
		w.req.Tokens, w.req.Output = 1, 1
	case RemedyLiftLocalOnly:
		w.req.Consent = Consent{}
	case RemedyGrantConsent:
		w.req.Consent = GrantedFor(w.req.Scope)
	case RemedyChangePolicy:
		w.vetoed = nil
	case RemedyStoreKey, RemedyUnlockKey:
		w.keys = CredentialMap{r.Lane.Credential(): CredentialAuthorized}
	case RemedyRepair:
		w.broken = nil
	case RemedyWait:
		w.req.Now = at(r.RetryAt)
	}
	return w
}

func TestProperties(t *testing.T) {
	t.Parallel()
	rng := rand.New(rand.NewPCG(1, 2))
	served := 0
	const worlds = 100_000
	for i := range worlds {
		w := randomWorld(rng)
		for _, p := range properties {
			if !p.holds(honest, w) {
				t.Fatalf("%q fails in world %d: %+v", p.name, i, w)
			}
		}
		if honest.winner(w) != "" {
			served++
		}
	}
	if served < worlds/4 || served > worlds*3/4 {
		t.Errorf("%d of %d worlds had a lane: too lopsided to test both answers", served, worlds)
	}
}

func TestEachPropertyCanFail(t *testing.T) {
	for _, p := range properties {
		rng, caught := rand.New(rand.NewPCG(3, 4)), false
		for i := 0; i < 1000 && !caught; i++ {
			caught = !p.holds(p.wrong, randomWorld(rng))
		}
		Equal(t, p.name+" catches its wrong resolver", caught, true)
	}
}

// The bubble fails the test if a goroutine is left behind.
func TestConcurrentTurnsWithFaultsResetsAndReloads(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ids := []ID{"a", "b", "c", "d", "healthy"}
		var current atomic.Pointer[Resolver]
		reload := func(rng *rand.Rand) {
			lanes := plainLanes(ids...)
			for i := range lanes {
				lanes[i].Quality, lanes[i].Credential = rng.IntN(3), pick[CredentialID](rng, "one", "two")
			}
			current.Store(resolverOf(lanes...))
		}
		reload(rand.New(rand.NewPCG(0, 0)))

		var board Board
		var turns atomic.Int32
		var wg sync.WaitGroup
		for worker := range uint64(64) {
			wg.Go(func() {
				rng := rand.New(rand.NewPCG(worker, 9))
				for turns.Add(1) <= 100_000 && !t.Failed() {
					if rng.IntN(100) == 0 {
						board.Reset(pick(rng, ids...))
						reload(rng)
					}
					stressTurn(t, current.Load(), &board, rng)
				}
			})
		}
		wg.Wait()
	})
}

func stressTurn(t *testing.T, r *Resolver, board *Board, rng *rand.Rand) {
	store := &spyStore{states: CredentialMap{"one": CredentialAuthorized, "two": CredentialAuthorized}}
	req := Request{Tokens: 1000, Credentials: store, Board: board, Timeout: time.Second, Idle: time.Second}
	Must(r.Name(background, req))
	receipt, err := r.Serve(background, req, func(ctx context.Context, c *Call) error {
		time.Sleep(time.Duration(rng.IntN(3)) * 100 * time.Millisecond) // in step, so that turns collide
		if c.Lane().ID() == "healthy" || rng.IntN(2) == 0 {
			c.Commit()
			return nil
		}
		if rng.IntN(10) == 0 {
			return hang(ctx)
		}
		return pick[error](rng, Unreachable, Overloaded, RateLimited, limited(time.Second), Unauthorized, overflow(1000, 512))
	})
	slices.Sort(store.read)
	if _, served := receipt.Served(); err != nil || !served || len(store.read) != len(slices.Compact(store.read)) {
		t.Errorf("error %v after %v, reading keys %v", err, receipt, store.read)
	}
}

// A storm is many turns at once on limited, priced lanes, with panics, skips,
// timeouts, cancellations and resets. It keeps its own record of what happened.
type storm struct {
	*rig
	wallet *spyWallet

	mu      sync.Mutex
	calls   []stormCall
	running map[string]int
	broken  map[string]bool // the promises, by name
}

type stormCall struct {
	account string
	at      time.Time
	tokens  int
}

const stormRPM, stormTPM, stormParallel, stormCap = 100, 120_000, 4, 500

// A sabotage changes what the library is told, so that it breaks one promise.
type sabotage struct {
	lane    func(*Declaration)
	request func(*Request)
	call    func(*storm)
}

// A faultyWallet changes how its holds are settled.
type faultyWallet struct {
	Wallet
	settle func(settle func(float64), charge float64)
}

func (w faultyWallet) Hold(ctx context.Context, amount float64) (func(float64), error) {
	time.Sleep(time.Duration(amount*1e4) % 3 * 40 * time.Millisecond)
	settle, err := w.Wallet.Hold(ctx, amount)
	return func(charge float64) { w.settle(settle, charge) }, err
}

func settling(how func(settle func(float64), charge float64)) func(*Request) {
	return func(q *Request) { q.Wallet = faultyWallet{q.Wallet, how} }
}

var sabotages = map[string]sabotage{
	"parallel":     {lane: func(d *Declaration) { d.Parallel++ }},
	"rpm":          {lane: func(d *Declaration) { d.RPM++ }},
	"tpm":          {lane: func(d *Declaration) { d.TPM *= 2 }},
	"no sleeper":   {lane: func(d *Declaration) { d.Parallel-- }},
	"cap":          {request: func(q *Request) { q.Wallet = nil }},
	"consent":      {request: func(q *Request) { q.Consent = Granted() }},
	"settled once": {request: settling(func(settle func(float64), charge float64) { settle(charge); settle(0) })},
	"nothing left": {call: func(s *storm) {
		go func() {
			req := Request{Tokens: 1, Consent: Granted(), Board: s.req.Board, Account: func(Lane) string { return "stray" }}
			_, _ = s.Serve(background, req, func(context.Context, *Call) error { time.Sleep(time.Hour); return nil })
		}()
	}},
}

func (s *storm) expect(promise string, kept bool) {
	if !kept {
		s.broken[promise] = true
	}
}

func stormOf(seed uint64, bad sabotage) map[string]bool {
	lane := Declaration{ID: "a", Cost: Paid, Window: 9000, Reserve: 100, Price: Price{Input: 1000, Output: 1000},
		RPM: stormRPM, TPM: stormTPM, Parallel: stormParallel}
	if bad.lane != nil {
		bad.lane(&lane)
	}
	s := &storm{rig: &rig{resolverOf(lane), Request{Board: new(Board)}}, wallet: &spyWallet{Cap: NewCap(stormCap)},
		running: map[string]int{}, broken: map[string]bool{}}
	var wg sync.WaitGroup
	for worker := range uint64(24) {
		wg.Go(func() {
			for rng, end := rand.New(rand.NewPCG(seed, worker)), time.Now().Add(6*time.Minute); time.Now().Before(end); {
				s.turn(rng, bad)
				time.Sleep(time.Duration(rng.IntN(3)) * 100 * time.Millisecond) // in step, so that turns collide
			}
		})
	}
	s.watchQueue()
	wg.Wait()

	for _, row := range s.req.Board.Status() {
		s.expect("nothing left", row.InFlight+row.Waiting == 0)
	}
	s.expect("nothing left", errorOf(s.wallet.Cap.Hold(background, Must(s.wallet.Cap.Left(background)))) == nil)
	s.expect("settled once", strings.Count(s.wallet.String(), "hold") == strings.Count(s.wallet.String(), "settle"))
	spent := 0
	for i, c := range s.calls {
		calls, tokens := 0, 0
		for _, later := range s.calls[i:] {
			if later.account == c.account && later.at.Sub(c.at) < time.Minute {
				calls, tokens = calls+1, tokens+later.tokens
			}
		}
		s.expect("rpm", calls <= stormRPM)
		s.expect("tpm", tokens <= stormTPM)
		spent += c.tokens
	}
	s.expect("cap", spent <= 1000*stormCap)
	time.Sleep(2 * time.Hour)
	return s.broken
}

// watchQueue checks, whenever all is still, that nobody waits beside a free slot.
// Only the account "slots" makes calls so slow that its slots are all that binds.
func (s *storm) watchQueue() {
	for range 3000 {
		time.Sleep(100 * time.Millisecond)
		synctest.Wait()
		for _, row := range s.req.Board.Status() {
			s.mu.Lock()
			s.expect("no sleeper", row.Account != "slots" || row.Waiting == 0 || row.InFlight == stormParallel)
			s.mu.Unlock()
		}
	}
}

func (s *storm) turn(rng *rand.Rand, bad sabotage) {
	defer func() {
		if p := recover(); p != nil && p != errOwn {
			panic(p)
		}
	}()
	ctx, cancel := context.WithTimeout(background, pick(rng, time.Second, time.Hour, time.Hour))
	defer cancel()
	account, grantEnds := pick(rng, "small", "large", "slots"), time.Now().Add(pick(rng, 150*time.Millisecond, time.Hour, time.Hour))
	req := Request{
		Tokens: map[string]int{"small": 50, "large": 2000, "slots": 10}[account] + rng.IntN(10), Consent: Granted().Until(grantEnds),
		Board: s.req.Board, Wallet: s.wallet, Account: func(Lane) string { return account },
		Timeout: 8 * time.Second, Patience: pick(rng, -1, 0, 0, 20*time.Second), Linger: pick(rng, 0, time.Second),
	}
	if settling(func(settle func(float64), charge float64) { settle(charge) })(&req); bad.request != nil {
		bad.request(&req)
	}
	if rng.IntN(50) == 0 {
		s.req.Board.Reset("a")
	}
	_, _ = s.Serve(ctx, req, func(ctx context.Context, c *Call) error {
		usage := Usage{Input: req.Tokens, Output: rng.IntN(101)}
		s.mu.Lock()
		s.calls = append(s.calls, stormCall{account, time.Now(), usage.Input + usage.Output})
		s.running[account]++
		s.expect("parallel", s.running[account] <= stormParallel)
		s.expect("consent", time.Now().Before(grantEnds))
		if bad.call != nil && len(s.calls) == 1 {
			bad.call(s)
		}
		s.mu.Unlock()
		defer func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.running[account]--
		}()
		c.Used(usage)
		time.Sleep(map[bool]time.Duration{true: 4 * time.Second, false: 100 * time.Millisecond}[account == "slots"])
		switch n := rng.IntN(40); {
		case n == 0:
			panic(errOwn)
		case n == 1:
			return hang(ctx)
		case n == 2:
			cancel()
		case n < 6 && account != "slots":
			return pick(rng, Skip(Overloaded), error(Overloaded), error(limited(2*time.Second)))
		}
		return pick(rng, nil, nil, nil, Skip(nil), error(Invalid), error(Unauthorized))
	})
}

func TestLimitsCapsAndConsentHoldInAStorm(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		synctest.Test(t, func(t *testing.T) { Equal(t, "broken promises", fmt.Sprint(stormOf(seed, sabotage{})), "map[]") })
	}
}

func TestEachPromiseInAStormCanFail(t *testing.T) {
	t.Parallel()
	for promise, bad := range sabotages {
		caught := false
		for seed := uint64(0); seed < 8 && !caught; seed++ {
			synctest.Test(t, func(*testing.T) { caught = stormOf(seed, bad)[promise] })
		}
		Equal(t, promise+" catches its sabotage", caught, true)
	}
}
