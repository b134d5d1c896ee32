package laneres_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

func decisionFor(tokens, output int) Decision {
	req := authorized()
	req.Tokens, req.Output = tokens, output
	return Must(resolverOf(hosted).Resolve(background, req))
}

func TestNarrow(t *testing.T) {
	const unchanged = ""
	for name, c := range map[string]struct {
		tokens, output int
		err            error
		sent           int
		want           string
	}{
		"the excess is taken off":     {0, 0, overflow(27000, 30000), 20000, "payload 19000, reserve 4000, window 30000"},
		"no more than the room":       {0, 0, overflow(10000, 12000), 20000, "payload 8000, reserve 4000, window 12000"},
		"no less than half the share": {0, 0, overflow(52000, 30000), 20000, "payload 5000, reserve 4000, window 30000"},
		"a smaller window":            {0, 0, overflow(16000, 12000), 12000, "payload 4000, reserve 4000, window 12000"},
		"the reserve is cut":          {0, 0, overflow(5000, 4096), 5000, "payload 2048, reserve 2048, window 4096"},
		"an Output is kept":           {0, 3000, overflow(5000, 4096), 5000, "payload 1096, reserve 3000, window 4096"},
		"a larger window is ignored":  {0, 0, overflow(27000, 99999), 26000, "payload 25000, reserve 4000, window 30000"},
		"raised to Tokens":            {9000, 0, overflow(52000, 30000), 20000, "payload 9000, reserve 4000, window 30000"},
		"wrapped":                     {0, 0, fmt.Errorf("x: %w", overflow(27000, 30000)), 20000, "payload 19000, reserve 4000, window 30000"},
		"huge figures":                {0, 0, overflow(math.MaxInt, 20000), math.MaxInt, "payload 16000, reserve 4000, window 20000"},
		"no error":                    {0, 0, nil, 20000, unchanged},
		"no figures":                  {0, 0, TooLarge, 20000, unchanged},
		"no input":                    {0, 0, overflow(0, 4096), 20000, unchanged},
		"no window":                   {0, 0, overflow(27000, 0), 20000, unchanged},
		"nothing sent":                {0, 0, overflow(27000, 30000), 0, unchanged},
		"less than nothing sent":      {0, 0, overflow(27000, 20000), -1, unchanged},
		"less than no room":           {0, 3000, overflow(10, 2048), 5000, unchanged},
		"no real overflow":            {0, 0, overflow(26000, 30000), 20000, unchanged},
		"no smaller":                  {0, 0, overflow(27000, 30000), 40000, unchanged},
		"cannot be cut":               {20000, 0, overflow(27000, 30000), 20000, unchanged},
		"the least part is too large": {9000, 0, overflow(20000, 8192), 20000, unchanged},
		"no room for the Output":      {0, 3000, overflow(5000, 2048), 5000, unchanged},
		"a window of one":             {0, 0, overflow(5000, 1), 5000, unchanged},
	} {
		before := decisionFor(c.tokens, c.output)
		after, ok := before.Narrow(c.err, c.sent)
		if Equal(t, name, ok, c.want != unchanged); !ok {
			c.want = before.Budget().String()
		}
		Equal(t, name, after.Budget().String(), c.want)
		Equal(t, name, after.Lane(), before.Lane())
	}
}

func TestNarrowUsesTheSlopeBetweenTwoOverflows(t *testing.T) {
	// The provider counts a quarter as many tokens, and adds 3000.
	once, _ := decisionFor(0, 500).Narrow(overflow(3000+4000/4, 4300), 4000)
	Equal(t, "first", once.Budget().Payload(), 3800)
	twice, _ := once.Narrow(overflow(3000+3800/4, 4300), 3800)
	Equal(t, "second: a twentieth under the 3200 that fits", twice.Budget().Payload(), 3040)

	_, again := once.Narrow(overflow(4000, 4300), 4000)
	Equal(t, "the same overflow again", again, false)

	flat, _ := once.Narrow(overflow(4000, 4300), 3800)
	Equal(t, "a count that is only a lower bound", flat.Budget().Payload(), 1900)
}

func TestATurnUsesTheSlopeToo(t *testing.T) {
	r := rigOf("a")
	r.req.Now = at(noon) // so that the Board holds the window, which gives the same payload as the first overflow
	answer := script{"a": {overflow(31000, 8000), overflow(7500, 8000), nil}}.callback()
	receipt := Must(r.serve(func(ctx context.Context, c *Call) error {
		return errors.Join(c.Spend(c.Budget().Payload()), answer(ctx, c))
	}))
	Equal(t, "payloads", fmt.Sprint(receipt.Attempts[1].Sent, receipt.Attempts[2].Sent), "7000 6164")
}

func TestWorkThatCanFitDoesWithinThreeCalls(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	cases, fitted := 0, 0
	for range 50_000 {
		window, overhead := 2048+rng.IntN(28000), rng.IntN(3001)
		ratio := 0.5 * math.Pow(8, rng.Float64())
		least := pick(rng, 1, 50, 200)
		input := func(sent int) int { return overhead + int(math.Ceil(float64(sent)/ratio)) }
		if input(least)+min(4000, window/2) > window {
			continue
		}
		cases++
		d, ok := decisionFor(least, 0), true
		for call := 0; call < 3 && ok; call++ {
			sent := d.Budget().Payload()
			if input(sent)+d.Budget().Reserve() <= window {
				fitted++
				break
			}
			d, ok = d.Narrow(overflow(input(sent), window), sent)
		}
	}
	t.Logf("%d of %d cases fitted", fitted, cases)
	if fitted*100 < cases*99 {
		t.Errorf("%d of %d cases fitted, want 99%%", fitted, cases)
	}
}

func overflowIn(message string) error { return CheckReply(400, nil, []byte(message)) }

func TestACapOnTheInputIsNoWindow(t *testing.T) {
	large := Declaration{ID: "a", Cost: Free, Local: true, Window: 400_000, Reserve: 128_000 + 3000}
	for message, want := range map[string]string{
		"Input tokens exceed the limit of 250000. The input has 260000 tokens.": "payload 250000, reserve 131000, window 400000",
		"The context is 250000, and is exceeded by an input of 260000 tokens.":  "payload 125000, reserve 125000, window 250000",
		"The prompt is too long: 260000 tokens > 250000":                        "payload 125000, reserve 125000, window 250000",
	} {
		r := &rig{resolverOf(large), Request{Tokens: 1000, Board: new(Board), MaxAttempts: 1}}
		narrowed, _ := Must(r.Resolve(background, r.req)).Narrow(overflowIn(message), 260_000)
		Equal(t, message, narrowed.Budget().String(), want)
		r.play(script{"a": {overflowIn(message)}})
		Equal(t, "on the Board", Must(r.Resolve(background, r.req)).Budget().String(), want)
	}
}

func TestACountThatIsOnlyAFloorHalvesThePayload(t *testing.T) {
	d := Must(resolverOf(local).Resolve(background, Request{}))
	narrowed, _ := d.Narrow(overflowIn("The maximum context length is 4096. You want 1100 output tokens, and the prompt has at least 2997 input tokens."), 2996)
	Equal(t, "payload", narrowed.Budget().Payload(), 1498)
}

func TestMaxInputAndMaxOutput(t *testing.T) {
	r := resolverOf(Declaration{ID: "a", Cost: Free, Local: true, Window: 10_000, Reserve: 4000, MaxInput: 8000})
	for req, want := range map[*Request]string{
		{}:                               "payload 6000, reserve 4000",
		{MaxOutput: 99_999}:              "payload 6000, reserve 4000",
		{MaxOutput: 3000}:                "payload 7000, reserve 3000",
		{MaxOutput: 3000, Tokens: 7001}:  "holds 7000 tokens of payload",
		{MaxOutput: 100}:                 "payload 8000, reserve 100",
		{Output: 500, MaxOutput: 99_999}: "payload 6000, reserve 4000",
		{Output: 500, MaxOutput: 500}:    "payload 8000, reserve 500",
		{Output: 500, MaxOutput: 9999, Tokens: 7500}: "payload 7500, reserve 2500",
		{Output: 500, MaxOutput: 9999, Tokens: 8001}: "holds 8000 tokens of payload",
		{Output: 500, MaxOutput: 499}:                "MaxOutput is 499, which is less than its Output of 500",
		{MaxOutput: -1}:                              "MaxOutput must not be negative",
	} {
		WantText(t, fmt.Sprint(r.Resolve(background, *req)), want)
	}
	d := Must(r.Resolve(background, Request{Output: 500, MaxOutput: 9999, Tokens: 3000}))
	d, _ = d.Narrow(overflow(3000, 5000), 3000)
	Equal(t, "a smaller window takes from the reply first", d.Budget().String(), "payload 3000, reserve 2000, window 5000")
}

func TestEmbeddingLanesKeepTheirRoles(t *testing.T) {
	embeds := func(id ID, vectors string, roles ...Role) Declaration {
		return Declaration{ID: id, Cost: Free, Local: true, Window: 512, Embedding: vectors, Roles: roles}
	}
	listed := with(local, func(d *Declaration) { d.ID, d.Roles = "listed", []Role{"embed"} })
	r := resolverOf(local, listed, embeds("a", "small", "embed"), embeds("b", "small", "embed"), embeds("c", "large", "search"))
	receipt := Must(r.Serve(background, Request{Role: "embed", Tokens: 512, MaxOutput: 9}, script{"a": {OutOfQuota}}.callback()))
	Equal(t, "calls", called(receipt), "a b")
	Equal(t, "budget", receipt.Attempts[1].Decision.Budget().String(), "payload 512, reserve 0, window 512")
	Equal(t, "other roles", Must(r.Name(background, Request{Role: "chat"})).ID(), "local")

	wantError(t, errorOf(New(embeds("a", "small", "embed"), embeds("b", "large", "x", "embed"))), `"b": embedding: is "large", but an earlier lane makes "small" for role "embed"`)
	wantError(t, errorOf(New(with(local, func(d *Declaration) { d.Embedding, d.MaxInput = "small", -1 }))), "roles: must be listed", "reserve: must be left out", "max_input: must not")
}

func TestAStatedWindowThatIsTheDeclaredOneKeepsTheReserve(t *testing.T) {
	d := Must(resolverOf(with(local, func(d *Declaration) { d.Reserve = 3000 })).Resolve(background, Request{}))
	d, _ = d.Narrow(overflow(1196, 4096), 1096)
	Equal(t, "budget", d.Budget().String(), "payload 996, reserve 3000, window 4096")
}
