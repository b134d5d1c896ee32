package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"example.com/laneres"
	"example.com/laneres/docs/examples/provider"
)

// A request is the part of OpenAI's that the gateway serves. Its model is a role.
type request struct {
	Model               laneres.Role       `json:"model"`
	Messages            []provider.Message `json:"messages"`
	Input               string             `json:"input"`
	Stream              bool               `json:"stream"`
	MaxTokens           uint32             `json:"max_tokens"`
	MaxCompletionTokens uint32             `json:"max_completion_tokens"`
	User                string             `json:"user"` // names the conversation
}

type reply struct {
	Model   laneres.ID `json:"model"` // the lane that served
	Choices []choice   `json:"choices,omitempty"`
	Data    []vector   `json:"data,omitempty"`
}

type choice struct {
	Message      provider.Message `json:"message,omitzero"`
	Delta        provider.Message `json:"delta,omitzero"`
	FinishReason string           `json:"finish_reason,omitempty"`
}

type vector struct {
	Embedding []float64 `json:"embedding"`
}

func (g *gateway) api() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /v1/chat/completions", g.endpoint(g.chat))
	mux.Handle("POST /v1/embeddings", g.endpoint(g.embed))
	return http.MaxBytesHandler(mux, 16<<20)
}

func (g *gateway) endpoint(serve func(context.Context, http.ResponseWriter, *tenant, request) (laneres.Receipt, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		t, body := g.tenantOf(r), json.NewDecoder(r.Body)
		if t == nil {
			http.Error(w, "send your token as Authorization: Bearer TOKEN", http.StatusUnauthorized)
			return
		}
		var req request
		body.DisallowUnknownFields() // a field such as "tools" must not be dropped in silence
		if err := body.Decode(&req); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		if receipt, err := serve(r.Context(), w, t, req); errors.Is(err, errEmpty) {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else if err != nil {
			provider.Fail(w, receipt, err)
		}
	}
}

var errEmpty = errors.New("a chat needs messages, and an embedding needs an input")

func (g *gateway) chat(ctx context.Context, w http.ResponseWriter, t *tenant, req request) (laneres.Receipt, error) {
	if len(req.Messages) == 0 {
		return laneres.Receipt{}, errEmpty
	}
	var lane laneres.ID
	last := choice{FinishReason: "stop"}
	receipt, err := g.route(ctx, t, job{
		req.Model, provider.Tokens(req.Messages), int(cmp.Or(req.MaxCompletionTokens, req.MaxTokens)), req.User,
		func(ctx context.Context, call *laneres.Call, key string) (err error) {
			if lane = call.Lane().ID(); !req.Stream {
				last.Message.Role = "assistant"
				last.Message.Content, err = provider.Answer(ctx, call, key, req.Messages)
				return err
			}
			return provider.Stream(ctx, call, key, req.Messages, func(piece string) error {
				call.Commit()
				return sendEvent(w, reply{Model: lane, Choices: []choice{{Delta: provider.Message{Role: "assistant", Content: piece}}}}, "")
			})
		},
	})
	if err != nil {
		return receipt, err
	}
	if provider.Cut(receipt) {
		last.FinishReason = "length"
	}
	if req.Stream {
		return receipt, sendEvent(w, reply{Model: lane, Choices: []choice{last}}, "data: [DONE]\n\n")
	}
	return receipt, json.NewEncoder(w).Encode(reply{Model: lane, Choices: []choice{last}})
}

func sendEvent(w http.ResponseWriter, event reply, after string) error {
	data, err := json.Marshal(event)
	if err == nil {
		w.Header().Set("Content-Type", "text/event-stream")
		_, err = fmt.Fprintf(w, "data: %s\n\n%s", data, after)
	}
	return errors.Join(err, http.NewResponseController(w).Flush())
}

func (g *gateway) embed(ctx context.Context, w http.ResponseWriter, t *tenant, req request) (laneres.Receipt, error) {
	if req.Input == "" {
		return laneres.Receipt{}, errEmpty
	}
	answer := reply{Data: make([]vector, 1)}
	receipt, err := g.route(ctx, t, job{role: req.Model, tokens: provider.Tokens(provider.Prompt(req.Input)),
		send: func(ctx context.Context, call *laneres.Call, key string) (err error) {
			answer.Model = call.Lane().ID()
			answer.Data[0].Embedding, err = provider.Embed(ctx, call, key, req.Input)
			return err
		},
	})
	if err != nil {
		return receipt, err
	}
	return receipt, json.NewEncoder(w).Encode(answer)
}
