package provider

import (
	"context"

	"example.com/laneres"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
)

// OpenAIOptions are for a service that is made on its own, and so reads nothing
// from the environment. The SDK's retries are off, since they would hide
// failures from Serve.
func OpenAIOptions(lane laneres.Lane, key string) []option.RequestOption {
	return []option.RequestOption{option.WithBaseURL(lane.Meta("url")), option.WithAPIKey(key), option.WithHTTPClient(Client), option.WithMaxRetries(0)}
}

// OpenAIChat returns the request for a call. Ollama ignores max_completion_tokens,
// and OpenAI's newer models reject max_tokens, so the lane's meta may choose:
// "output_limit": "max_completion_tokens".
func OpenAIChat(call *laneres.Call, messages []Message) openai.ChatCompletionNewParams {
	params := openai.ChatCompletionNewParams{Model: call.Lane().Meta("model")}
	if reserve := openai.Int(int64(call.Budget().Reserve())); call.Lane().Meta("output_limit") == "max_completion_tokens" {
		params.MaxCompletionTokens = reserve
	} else {
		params.MaxTokens = reserve
	}
	for _, m := range messages {
		message := openai.UserMessage(m.Content)
		switch m.Role {
		case "system":
			message = openai.SystemMessage(m.Content)
		case "assistant":
			message = openai.AssistantMessage(m.Content)
		}
		params.Messages = append(params.Messages, message)
	}
	return params
}

func streamOpenAI(ctx context.Context, call *laneres.Call, key string, messages []Message, emit func(string) error) error {
	chat, params := openai.NewChatCompletionService(OpenAIOptions(call.Lane(), key)...), OpenAIChat(call, messages)
	params.StreamOptions.IncludeUsage = openai.Bool(true) // or the call is charged its worst case
	return relay(chat.NewStreaming(ctx, params), func(chunk openai.ChatCompletionChunk) error {
		if len(chunk.Choices) == 0 {
			return nil
		}
		return emit(chunk.Choices[0].Delta.Content)
	})
}

// Embed returns the vector of a text, from a lane with the OpenAI API.
func Embed(ctx context.Context, call *laneres.Call, key, text string) ([]float64, error) {
	embeddings := openai.NewEmbeddingService(OpenAIOptions(call.Lane(), key)...)
	reply, err := embeddings.New(ctx, openai.EmbeddingNewParams{
		Model: call.Lane().Meta("model"), Input: openai.EmbeddingNewParamsInputUnion{OfString: openai.String(text)},
	})
	if err != nil {
		return nil, err
	}
	if len(reply.Data) != 1 {
		return nil, laneres.Overloaded
	}
	return reply.Data[0].Embedding, nil
}
