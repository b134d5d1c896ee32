package provider

import (
	"cmp"
	"context"
	"errors"

	"example.com/laneres"
	"google.golang.org/genai"
)

// geminiClient names the backend, the URL and a key, because the SDK takes from
// the environment whatever is left empty.
func geminiClient(ctx context.Context, lane laneres.Lane, key string) (*genai.Client, error) {
	if lane.Meta("url") == "" {
		return nil, errors.New("lane " + lane.String() + " has no url in its meta")
	}
	return genai.NewClient(ctx, &genai.ClientConfig{
		Backend: genai.BackendGeminiAPI, APIKey: cmp.Or(key, "none"), HTTPClient: Client, HTTPOptions: genai.HTTPOptions{BaseURL: lane.Meta("url")},
	})
}

func streamGemini(ctx context.Context, call *laneres.Call, key string, messages []Message, emit func(string) error) error {
	client, err := geminiClient(ctx, call.Lane(), key)
	if err != nil {
		return err
	}
	config := &genai.GenerateContentConfig{MaxOutputTokens: int32(call.Budget().Reserve())}
	var contents []*genai.Content
	for _, m := range messages {
		switch m.Role {
		case "system":
			config.SystemInstruction = cmp.Or(config.SystemInstruction, new(genai.Content))
			config.SystemInstruction.Parts = append(config.SystemInstruction.Parts, genai.NewPartFromText(m.Content))
		case "assistant":
			contents = append(contents, genai.NewContentFromText(m.Content, genai.RoleModel))
		default:
			contents = append(contents, genai.NewContentFromText(m.Content, genai.RoleUser))
		}
	}
	for chunk, err := range client.Models.GenerateContentStream(ctx, call.Lane().Meta("model"), contents, config) {
		if err == nil {
			err = emit(chunk.Text())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
