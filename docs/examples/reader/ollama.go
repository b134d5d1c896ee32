package main

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"

	"example.com/laneres"
	"example.com/laneres/docs/examples/provider"
)

type chatRequest struct {
	Model    string             `json:"model"`
	Messages []provider.Message `json:"messages"`
	Options  map[string]int     `json:"options"`
	Stream   bool               `json:"stream"`
	Truncate bool               `json:"truncate"`
}

// askOllama uses Ollama's own API, where "truncate": false makes a prompt that is
// too long fail. On its /v1 routes, such a prompt is cut short in silence.
func askOllama(ctx context.Context, call *laneres.Call, prompt []provider.Message) (string, error) {
	if err := call.Spend(provider.Tokens(prompt)); err != nil {
		return "", err
	}
	body, err := json.Marshal(chatRequest{
		Model: call.Lane().Meta("model"), Messages: prompt, Truncate: false,
		Options: map[string]int{"num_ctx": call.Budget().Window(), "num_predict": call.Budget().Reserve()},
	})
	if err != nil {
		return "", err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, call.Lane().Meta("url")+"/api/chat", bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	resp, err := provider.Client.Do(req)
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	var reply struct{ Message provider.Message }
	err = json.NewDecoder(resp.Body).Decode(&reply)
	return reply.Message.Content, err // Watch fails the call if the reply was an error
}
