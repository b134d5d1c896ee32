package provider

import (
	"context"
	"errors"

	"example.com/laneres"
	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
)

// Tokens is an upper bound on a prompt's size: no tokenizer makes more than one
// token of a byte, and a chat template adds a few. A tokenizer would be tighter.
func Tokens(prompt string) int { return len(prompt) + 32 }

// Stream sends a prompt to the call's lane, and hands emit each piece of the
// answer. The lane's meta gives the "api" (openai or anthropic), "url" and "model".
func Stream(ctx context.Context, call *laneres.Call, key, prompt string, emit func(string) error) error {
	lane, reserve := call.Lane(), int64(call.Budget().Reserve())
	if err := call.Spend(Tokens(prompt)); err != nil {
		return err
	}
	// A service made on its own reads nothing from the environment. An SDK's own
	// retries are off, since they would hide failures from Serve.
	if lane.Meta("api") == "anthropic" {
		messages := anthropic.NewMessageService(anthropicoption.WithBaseURL(lane.Meta("url")), anthropicoption.WithAPIKey(key),
			anthropicoption.WithHTTPClient(Client), anthropicoption.WithMaxRetries(0))
		return relay(messages.NewStreaming(ctx, anthropic.MessageNewParams{
			Model: lane.Meta("model"), MaxTokens: reserve,
			Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(prompt))},
		}), emit, func(e anthropic.MessageStreamEventUnion) (string, bool) {
			return e.Delta.Text, e.Type == "message_stop"
		})
	}
	chat := openai.NewChatCompletionService(openaioption.WithBaseURL(lane.Meta("url")), openaioption.WithAPIKey(key),
		openaioption.WithHTTPClient(Client), openaioption.WithMaxRetries(0))
	return relay(chat.NewStreaming(ctx, openai.ChatCompletionNewParams{
		Model: lane.Meta("model"), MaxCompletionTokens: openai.Int(reserve),
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(prompt)},
	}), emit, func(c openai.ChatCompletionChunk) (string, bool) {
		if len(c.Choices) == 0 {
			return "", false
		}
		return c.Choices[0].Delta.Content, c.Choices[0].FinishReason != ""
	})
}

// Answer is Stream for a caller that wants the answer whole. It never commits,
// so a turn can move to another lane even after half an answer.
func Answer(ctx context.Context, call *laneres.Call, key, prompt string) (string, error) {
	var answer []byte
	err := Stream(ctx, call, key, prompt, func(text string) error {
		answer = append(answer, text...)
		return nil
	})
	return string(answer), err
}

type stream[E any] interface {
	Next() bool
	Current() E
	Err() error
	Close() error
}

// relay also fails a stream that ends with no final event, which both SDKs take
// for a success.
func relay[E any](s stream[E], emit func(string) error, read func(E) (text string, final bool)) error {
	defer func() { _ = s.Close() }()
	finished := false
	for s.Next() {
		text, final := read(s.Current())
		if finished = finished || final; text != "" {
			if err := emit(text); err != nil {
				return err
			}
		}
	}
	if s.Err() == nil && !finished {
		return laneres.Transport(errors.New("the stream ended with no final event"))
	}
	return laneres.Transport(s.Err())
}
