package provider

import (
	"context"

	"example.com/laneres"
	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
)

func streamAnthropic(ctx context.Context, call *laneres.Call, key string, messages []Message, emit func(string) error) error {
	params := anthropic.MessageNewParams{Model: call.Lane().Meta("model"), MaxTokens: int64(call.Budget().Reserve())}
	for _, m := range messages {
		switch text := anthropic.NewTextBlock(m.Content); m.Role {
		case "system":
			params.System = append(params.System, anthropic.TextBlockParam{Text: m.Content})
		case "assistant":
			params.Messages = append(params.Messages, anthropic.NewAssistantMessage(text))
		default:
			params.Messages = append(params.Messages, anthropic.NewUserMessage(text))
		}
	}
	service := anthropic.NewMessageService(option.WithBaseURL(call.Lane().Meta("url")), option.WithAPIKey(key),
		option.WithHTTPClient(Client), option.WithMaxRetries(0))
	return relay(service.NewStreaming(ctx, params), func(e anthropic.MessageStreamEventUnion) error { return emit(e.Delta.Text) })
}
