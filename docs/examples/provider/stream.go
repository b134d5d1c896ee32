package provider

import (
	"context"
	"fmt"
	"strings"

	"example.com/laneres"
)

// A Message is one part of a conversation.
type Message struct {
	Role    string `json:"role"` // system, user or assistant
	Content string `json:"content"`
}

// Prompt returns a conversation of one message from the user.
func Prompt(text string) []Message { return []Message{{"user", text}} }

// Tokens is an upper bound on a conversation's size: no tokenizer makes more than
// one token of a byte, and a chat template adds a few. A tokenizer would be tighter.
func Tokens(messages []Message) (tokens int) {
	for _, m := range messages {
		tokens += len(m.Content) + 32
	}
	return tokens
}

// Stream sends a conversation to the call's lane, and hands emit each piece of
// the answer. The lane's meta gives the "api" (openai, anthropic or gemini), the
// "url" and the "model".
func Stream(ctx context.Context, call *laneres.Call, key string, messages []Message, emit func(string) error) error {
	if err := call.Spend(Tokens(messages)); err != nil {
		return err
	}
	pieces := func(text string) error {
		if text == "" {
			return nil
		}
		return emit(text)
	}
	switch api := call.Lane().Meta("api"); api {
	case "openai", "":
		return streamOpenAI(ctx, call, key, messages, pieces)
	case "anthropic":
		return streamAnthropic(ctx, call, key, messages, pieces)
	case "gemini":
		return streamGemini(ctx, call, key, messages, pieces)
	default:
		return fmt.Errorf("lane %s has the api %q; use openai, anthropic or gemini", call.Lane(), api)
	}
}

// Answer is Stream for a caller that wants the answer whole. It never commits,
// so a turn can move to another lane even after half an answer.
func Answer(ctx context.Context, call *laneres.Call, key string, messages []Message) (string, error) {
	var answer strings.Builder
	err := Stream(ctx, call, key, messages, func(text string) error {
		answer.WriteString(text)
		return nil
	})
	return answer.String(), err
}

// Cut reports whether the answer of a turn that succeeded took its whole reserve,
// and so stopped before its end.
func Cut(receipt laneres.Receipt) bool {
	last := receipt.Attempts[len(receipt.Attempts)-1]
	return last.Usage.Output >= last.Decision.Budget().Reserve()
}

type stream[E any] interface {
	Next() bool
	Current() E
	Err() error
	Close() error
}

func relay[E any](s stream[E], each func(E) error) error {
	defer func() { _ = s.Close() }()
	for s.Next() {
		if err := each(s.Current()); err != nil {
			return err
		}
	}
	return s.Err()
}
