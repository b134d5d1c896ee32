package main

import (
	"context"
	"encoding/json"
	"time"

	"example.com/laneres"
	"example.com/laneres/docs/examples/provider"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/shared"
)

// A judgement is what a message means for routing. People have too many ways of
// saying "stay on device" for a table of phrases, so a model reads the message.
type judgement struct {
	StayOnDevice bool         `json:"stay_on_device"`
	Work         laneres.Work `json:"work"`
}

const (
	judgePrompt = `Judge the message below. stay_on_device: does the user ask to keep work private, offline or free of charge? ` +
		`work: "bounded" if a small model could do it, else "open".` + "\n\n"
	judgeSchema = `{"type": "object", "additionalProperties": false, "required": ["stay_on_device", "work"],
		"properties": {"stay_on_device": {"type": "boolean"}, "work": {"enum": ["open", "bounded"]}}}`
)

// modelJudge asks a local lane with the OpenAI API. It must be local: the message
// may be the very one that asks to keep it so.
func modelJudge(lanes *laneres.Resolver) func(context.Context, string) (judgement, error) {
	return func(ctx context.Context, message string) (judged judgement, err error) {
		prompt := judgePrompt + message
		req := laneres.Request{Role: "judge", Tokens: provider.Tokens(prompt), Consent: laneres.LocalOnly(), Timeout: time.Minute}
		_, err = lanes.Serve(ctx, req, func(ctx context.Context, call *laneres.Call) error {
			chat := openai.NewChatCompletionService(
				option.WithBaseURL(call.Lane().Meta("url")), option.WithHTTPClient(provider.Client), option.WithMaxRetries(0))
			reply, err := chat.New(ctx, openai.ChatCompletionNewParams{
				Model: call.Lane().Meta("model"), MaxCompletionTokens: openai.Int(int64(call.Budget().Reserve())),
				Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(prompt)},
				ResponseFormat: openai.ChatCompletionNewParamsResponseFormatUnion{OfJSONSchema: &shared.ResponseFormatJSONSchemaParam{
					JSONSchema: shared.ResponseFormatJSONSchemaJSONSchemaParam{Name: "judgement", Schema: json.RawMessage(judgeSchema)},
				}},
			})
			if err != nil {
				return err
			}
			if len(reply.Choices) == 0 {
				return laneres.Overloaded
			}
			return json.Unmarshal([]byte(reply.Choices[0].Message.Content), &judged)
		})
		return judged, err
	}
}
