// Command chat is a streaming chat service that survives a provider's failure.
package main

import (
	"context"
	"flag"
	"io"
	"log"
	"log/slog"
	"net/http"
	"os"
	"time"

	"example.com/laneres"
	"example.com/laneres/docs/examples/provider"
)

func main() {
	req := laneres.Request{Role: "chat", Board: new(laneres.Board), Timeout: 30 * time.Second, Idle: 15 * time.Second}
	flag.TextVar(&req.Consent, "consent", req.Consent, `"granted" lets the service use paid and remote lanes`)
	file, addr := flag.String("lanes", "lanes.json", "the lanes file"), flag.String("addr", "127.0.0.1:8080", "where to listen")
	flag.Parse()
	lanes, keys, err := provider.Load(*file, os.Stdin)
	if req.Credentials = keys.States(); err == nil {
		err = http.ListenAndServe(*addr, http.MaxBytesHandler(chat(lanes, keys, req, slog.Default()), 4<<20))
	}
	log.Fatal(err)
}

// chat answers a POST with a stream, and anything else with the lanes' status.
func chat(lanes *laneres.Resolver, keys provider.Keys, common laneres.Request, log *slog.Logger) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		text, err := io.ReadAll(r.Body)
		req, prompt := common, provider.Prompt(string(text))
		if req.Tokens = provider.Tokens(prompt); err != nil {
			http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
			return
		}
		if r.Method != http.MethodPost {
			report, _ := lanes.Explain(r.Context(), req) // it fails only if the client has left
			_, _ = io.WriteString(w, report.String()+"\n")
			return
		}
		receipt, err := lanes.Serve(r.Context(), req, func(ctx context.Context, call *laneres.Call) error {
			return provider.Stream(ctx, call, keys[call.Lane().Credential()], prompt, func(piece string) error {
				call.Commit()
				w.Header().Set("Lane", string(call.Lane().ID()))
				_, _ = io.WriteString(w, piece) // Flush reports a client that has left
				return http.NewResponseController(w).Flush()
			})
		})
		if log.Info("turn", "receipt", receipt, "error", err); err != nil {
			provider.Fail(w, receipt, err)
		}
	}
}
