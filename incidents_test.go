package laneres_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

// These are the regressions that docs/INCIDENTS.md names.

func TestIncident1PromptSizedForAnotherLane(t *testing.T) {
	r, req := resolverOf(local, hosted), authorized()
	sizedFor := Must(r.Resolve(background, req)).Budget()
	Equal(t, "hosted admits it", sizedFor.Admit("hosted", 25025), nil)
	wantError(t, sizedFor.Admit("local", 25025), "is for lane hosted")

	req.Credentials = nil
	wantIs(t, Must(r.Resolve(background, req)).Budget().Admit("local", 25025), TooLarge)
	req.Tokens = 25025
	_, err := r.Resolve(background, req)
	Equal(t, "others", summary(ErrorAs[*Refusal](t, err).Others), "local:does-not-fit")
}

func TestIncident2PresenceTakenForAuthorization(t *testing.T) {
	r, req := resolverOf(local, hosted), authorized()
	req.Credentials = CredentialMap{"api.key": CredentialUnverified}
	Equal(t, "skipped", summary(Must(r.Resolve(background, req)).Skipped()), "hosted:key-unverified")

	req = authorized()
	req.Constructible = Only("local")
	Equal(t, "skipped", summary(Must(r.Resolve(background, req)).Skipped()), "hosted:no-client")
	Equal(t, "status", Must(r.Name(background, req)).ID(), "local")
}

func TestIncident3GreetingRaisedAPrompt(t *testing.T) {
	r, req := resolverOf(local, hosted), authorized()
	store := &spyStore{states: CredentialMap{"api.key": CredentialUnverified}}
	req.Credentials = store
	Equal(t, "name", Must(r.Name(background, req)).ID(), "hosted")
	Equal(t, "report", Must(r.Explain(background, req)).Lane.ID(), "hosted")
	Equal(t, "keys looked at", len(store.looked), 2)
	Equal(t, "keys read", len(store.read), 0)
}

func TestIncident4TimeoutsShrankAWindow(t *testing.T) {
	d := Must(resolverOf(hosted).Resolve(background, authorized()))
	for _, err := range []error{context.DeadlineExceeded, TooSlow, &Failure{Cause: TooSlow, Input: 25000, Window: 21929}} {
		same, narrowed := d.Narrow(err, 25000)
		Equal(t, "narrowed", narrowed, false)
		Equal(t, "budget", same.Budget(), d.Budget())
	}
}

func TestIncident4ThroughServe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{resolverOf(hosted), authorized()}
		r.req.Board, r.req.Timeout = new(Board), time.Second
		for range 10 {
			_, err := r.serve(func(ctx context.Context, c *Call) error {
				Equal(t, "payload", c.Budget().Payload(), 26000)
				<-ctx.Done()
				return overflow(25000, 14627) // even with figures, it was a timeout
			})
			wantIs(t, err, TooSlow)
		}
		Equal(t, "stated window", r.row("hosted").StatedWindow, 0)
	})
}

func TestIncident5LimitRecordedAgainstAnotherLane(t *testing.T) {
	r := resolverOf(local, hosted)
	narrowed, _ := Must(r.Resolve(background, Request{})).Narrow(overflow(2900, 2048), 2900)
	Equal(t, "local window", narrowed.Budget().Window(), 2048)
	wantError(t, narrowed.Budget().Admit("hosted", 1), "is for lane local")
	Equal(t, "hosted payload", Must(r.Resolve(background, authorized())).Budget().Payload(), 26000)
}

func TestIncident5ThroughServe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{resolverOf(local, hosted), authorized()}
		r.req.Board, r.req.Work = new(Board), Bounded
		receipt := Must(r.serve(script{"local": {overflow(1000, 512)}}.callback()))
		Equal(t, "calls", called(receipt), "local hosted")
		Equal(t, "hosted payload", receipt.Attempts[1].Decision.Budget().Payload(), 26000)
		Equal(t, "local's stated window", r.row("local").StatedWindow, 512)
		Equal(t, "hosted's stated window", r.row("hosted").StatedWindow, 0)
	})
}

func TestIncident6SigningInMeantSpending(t *testing.T) {
	store := &spyStore{states: CredentialMap{"api.key": CredentialAuthorized}}
	d := Must(resolverOf(local, hosted).Resolve(background, Request{Credentials: store, Prefer: []ID{"hosted"}}))
	Equal(t, "skipped", summary(d.Skipped()), "hosted:no-consent")
	Equal(t, "questions to the store", len(store.read)+len(store.looked), 0)
}

func TestIncident7KeyOutOfQuota(t *testing.T) {
	r, req := resolverOf(local, hosted), authorized()
	req.Work = Bounded
	Equal(t, "bounded work", Must(r.Resolve(background, req)).Lane().ID(), "local")

	req.Work, req.Health = Open, healthOf(map[ID]Health{"hosted": Down(OutOfQuota, time.Time{})})
	d := Must(r.Resolve(background, req))
	Equal(t, "remedy", d.Skipped()[0].Remedy, RemedyAddCredit)
	Equal(t, "status", Must(r.Name(background, req)), d.Lane())
}

func TestIncident7ThroughServe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{resolverOf(local, hosted), authorized()}
		r.req.Board = new(Board)
		broke := script{"hosted": {OutOfQuota}}
		Equal(t, "first passage", r.play(broke), "hosted local")
		for range 50 {
			time.Sleep(time.Second)
			Equal(t, "status", r.name(), "local")
			Equal(t, "later passage", r.play(broke), "local")
		}
	})
}

func TestIncident8KeyInAReadableFile(t *testing.T) {
	key := MadeUpKey("sk-proj-", 164)
	found := FindPlaintext("config.json", []byte(`{"apiKey": "`+key+`"}`))
	if len(found) != 1 || found[0] != (Exposure{Source: "config.json", Name: "apiKey", Line: 1, Offset: 12, Length: 164}) {
		t.Errorf("found %v", found)
	}
	_, err := New(with(hosted, func(d *Declaration) { d.Credential = CredentialID(key) }))
	wantError(t, err, "credential", "looks like a key")
	wantNoKey(t, err.Error(), key)
}
