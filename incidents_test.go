package laneres_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	. "example.com/laneres"
)

// These are the regressions that docs/INCIDENTS.md names.

func TestIncident1PromptSizedForAnotherLane(t *testing.T) {
	r, req := resolverOf(local, hosted), authorized()
	sizedFor := must(r.Resolve(background, req)).Budget()
	equal(t, "hosted admits it", sizedFor.Admit("hosted", 25025), nil)
	wantError(t, sizedFor.Admit("local", 25025), "is for lane hosted")

	req.Credentials = nil
	wantIs(t, must(r.Resolve(background, req)).Budget().Admit("local", 25025), TooLarge)
	req.Tokens = 25025
	_, err := r.Resolve(background, req)
	equal(t, "others", summary(errorAs[*Refusal](t, err).Others), "local:does-not-fit")
}

func TestIncident2PresenceTakenForAuthorization(t *testing.T) {
	r, req := resolverOf(local, hosted), authorized()
	req.Credentials = CredentialMap{"api.key": CredentialUnverified}
	equal(t, "skipped", summary(must(r.Resolve(background, req)).Skipped()), "hosted:key-unverified")

	req = authorized()
	req.Constructible = Only("local")
	equal(t, "skipped", summary(must(r.Resolve(background, req)).Skipped()), "hosted:no-client")
	equal(t, "status", must(r.Name(background, req)).ID(), "local")
}

func TestIncident3GreetingRaisedAPrompt(t *testing.T) {
	r, req := resolverOf(local, hosted), authorized()
	store := &spyStore{states: CredentialMap{"api.key": CredentialUnverified}}
	req.Credentials = store
	equal(t, "name", must(r.Name(background, req)).ID(), "hosted")
	equal(t, "report", must(r.Explain(background, req)).Lane.ID(), "hosted")
	equal(t, "keys looked at", len(store.looked), 2)
	equal(t, "keys read", len(store.read), 0)
}

func TestIncident4TimeoutsShrankAWindow(t *testing.T) {
	d := must(resolverOf(hosted).Resolve(background, authorized()))
	for _, err := range []error{context.DeadlineExceeded, TooSlow, &Failure{Cause: TooSlow, Input: 25000, Window: 21929}} {
		same, narrowed := d.Narrow(err, 25000)
		equal(t, "narrowed", narrowed, false)
		equal(t, "budget", same.Budget(), d.Budget())
	}
}

func TestIncident4ThroughServe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{resolverOf(hosted), authorized()}
		r.req.Board, r.req.Timeout = new(Board), time.Second
		for range 10 {
			_, err := r.serve(func(ctx context.Context, c *Call) error {
				equal(t, "payload", c.Budget().Payload(), 26000)
				<-ctx.Done()
				return overflow(25000, 14627) // even with figures, it was a timeout
			})
			wantIs(t, err, TooSlow)
		}
		equal(t, "stated window", r.row("hosted").StatedWindow, 0)
	})
}

func TestIncident5LimitRecordedAgainstAnotherLane(t *testing.T) {
	r := resolverOf(local, hosted)
	narrowed, _ := must(r.Resolve(background, Request{})).Narrow(overflow(2900, 2048), 2900)
	equal(t, "local window", narrowed.Budget().Window(), 2048)
	wantError(t, narrowed.Budget().Admit("hosted", 1), "is for lane local")
	equal(t, "hosted payload", must(r.Resolve(background, authorized())).Budget().Payload(), 26000)
}

func TestIncident5ThroughServe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{resolverOf(local, hosted), authorized()}
		r.req.Board, r.req.Work = new(Board), Bounded
		receipt := must(r.serve(script{"local": {overflow(1000, 512)}}.callback()))
		equal(t, "calls", called(receipt), "local hosted")
		equal(t, "hosted payload", receipt.Attempts[1].Decision.Budget().Payload(), 26000)
		equal(t, "local's stated window", r.row("local").StatedWindow, 512)
		equal(t, "hosted's stated window", r.row("hosted").StatedWindow, 0)
	})
}

func TestIncident6SigningInMeantSpending(t *testing.T) {
	store := &spyStore{states: CredentialMap{"api.key": CredentialAuthorized}}
	d := must(resolverOf(local, hosted).Resolve(background, Request{Credentials: store, Prefer: []ID{"hosted"}}))
	equal(t, "skipped", summary(d.Skipped()), "hosted:no-consent")
	equal(t, "questions to the store", len(store.read)+len(store.looked), 0)
}

func TestIncident7KeyOutOfQuota(t *testing.T) {
	r, req := resolverOf(local, hosted), authorized()
	req.Work = Bounded
	equal(t, "bounded work", must(r.Resolve(background, req)).Lane().ID(), "local")

	req.Work, req.Health = Open, healthOf(map[ID]Health{"hosted": Down(OutOfQuota, time.Time{})})
	d := must(r.Resolve(background, req))
	equal(t, "remedy", d.Skipped()[0].Remedy, RemedyAddCredit)
	equal(t, "status", must(r.Name(background, req)), d.Lane())
}

func TestIncident7ThroughServe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{resolverOf(local, hosted), authorized()}
		r.req.Board = new(Board)
		broke := script{"hosted": {OutOfQuota}}
		equal(t, "first passage", r.play(broke), "hosted local")
		for range 50 {
			time.Sleep(time.Second)
			equal(t, "status", r.name(), "local")
			equal(t, "later passage", r.play(broke), "local")
		}
	})
}

func TestIncident8KeyInAReadableFile(t *testing.T) {
	key := madeUpKey("sk-proj-", 164)
	found := FindPlaintext("config.json", []byte(`{"apiKey": "`+key+`"}`))
	if len(found) != 1 || found[0] != (Exposure{Source: "config.json", Name: "apiKey", Line: 1, Offset: 12, Length: 164}) {
		t.Errorf("found %v", found)
	}
	_, err := New(with(hosted, func(d *Declaration) { d.Credential = CredentialID(key) }))
	wantError(t, err, "credential", "looks like a key")
	wantNoKey(t, err.Error(), key)
}
