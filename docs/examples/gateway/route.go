package main

import (
	"context"
	"time"

	"example.com/laneres"
)

// A job is one request of a tenant's, and the way to send it to a lane.
type job struct {
	role              laneres.Role
	tokens, maxOutput int
	conversation      string // may be empty
	send              func(ctx context.Context, call *laneres.Call, key string) error
}

// route is all of the gateway's routing.
func (g *gateway) route(ctx context.Context, t *tenant, j job) (laneres.Receipt, error) {
	month := g.ledger.month()
	req := laneres.Request{
		Role: j.role, Tokens: j.tokens, MaxOutput: j.maxOutput,
		Consent: laneres.Granted(), Credentials: t.states, Wallet: g.ledger.wallet(t, month),
		Board: &g.board, Timeout: 30 * time.Second, Idle: 15 * time.Second,
		Account: func(lane laneres.Lane) string {
			if t.own[lane.Credential()] {
				return t.name // its key, so its own limits and failures
			}
			return ""
		},
	}
	if j.conversation != "" { // the same lane keeps the provider's prompt cache warm
		req.Affinity, req.Linger = t.name+"/"+j.conversation, 2*time.Second
	}
	ctx, endTurn := g.telemetry.turn(ctx, t.name)
	receipt, err := g.lanes.Load().Serve(ctx, req, func(ctx context.Context, call *laneres.Call) error {
		return j.send(ctx, call, t.keys[call.Lane().Credential()])
	})
	g.ledger.record(t, month, receipt)
	endTurn(receipt, err)
	return receipt, err
}
