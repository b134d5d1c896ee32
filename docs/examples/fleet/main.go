// Command fleet is one replica of a service. Through Valkey, the replicas keep
// one spend cap and one RPM, and tell each other about a provider's 429s.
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
	"github.com/redis/go-redis/v9"
)

func main() {
	base := laneres.Request{Role: "chat", Board: new(laneres.Board), Timeout: time.Minute}
	flag.TextVar(&base.Consent, "consent", base.Consent, `"granted" lets the service use paid and remote lanes`)
	file, addr := flag.String("lanes", "lanes.json", "the lanes file"), flag.String("addr", "127.0.0.1:8090", "where to listen")
	valkey := flag.String("valkey", "127.0.0.1:6379", "Valkey's address")
	limit := flag.Float64("cap", 10, "the most that all the replicas may spend")
	turnTime := flag.Duration("turn", 2*time.Minute, "the longest that a turn may take")
	flag.Parse()
	lanes, keys, err := provider.Load(*file, os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	// A script that timed out may have run, so none is sent twice.
	db := redis.NewClient(&redis.Options{Addr: *valkey, MaxRetries: -1, DialerRetries: 1, DialTimeout: time.Second, ReadTimeout: time.Second})
	base.Credentials, base.Wallet = keys.States(), wallet{db, "laneres", *limit, *turnTime + 2*time.Second}
	news := newNews()
	go news.exchange(context.Background(), db)

	http.HandleFunc("GET /lane", func(w http.ResponseWriter, r *http.Request) {
		lane, _ := lanes.Name(r.Context(), news.inform(r.Context(), lanes, base))
		_, _ = io.WriteString(w, string(lane.ID()))
	})
	http.HandleFunc("POST /ask", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), *turnTime)
		defer cancel()
		req, prompt, answer := base, provider.Prompt(r.FormValue("prompt")), ""
		req.Tokens = provider.Tokens(prompt)
		receipt, err := lanes.Serve(ctx, news.inform(ctx, lanes, req), func(ctx context.Context, call *laneres.Call) (err error) {
			if err := admit(ctx, db, call.Lane()); err != nil {
				return err
			}
			answer, err = provider.Answer(ctx, call, keys[call.Lane().Credential()], prompt)
			news.tell(call.Lane().ID(), call.Failure())
			return err
		})
		if slog.Info("turn", "receipt", receipt, "error", err); err != nil {
			provider.Fail(w, receipt, err)
			return
		}
		w.Header().Set("Calls", receipt.String())
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, answer)
	})
	log.Fatal(http.ListenAndServe(*addr, nil))
}
