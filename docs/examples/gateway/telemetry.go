package main

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"text/tabwriter"
	"time"

	"example.com/laneres"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
)

// telemetry makes metrics and spans from receipts, and gauges from the Board.
type telemetry struct {
	tracer              trace.Tracer
	registry            *prometheus.Registry
	turns, calls, spent *prometheus.CounterVec
	firstOutput         *prometheus.HistogramVec
}

func newTelemetry(traces trace.TracerProvider, board *laneres.Board) *telemetry {
	t := &telemetry{tracer: traces.Tracer("gateway"), registry: prometheus.NewRegistry()}
	t.registry.MustRegister(gauges{board})
	metrics := promauto.With(t.registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return metrics.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	t.turns = counter("gateway_turns_total", "Turns, by their HTTP status.", "tenant", "status")
	t.calls = counter("gateway_calls_total", "Calls to lanes.", "lane", "outcome", "cause")
	t.spent = counter("gateway_spent_total", "Charges, in the currency of the prices.", "tenant", "lane")
	t.firstOutput = metrics.NewHistogramVec(prometheus.HistogramOpts{Name: "gateway_first_output_seconds", Help: "Time to a call's first output."}, []string{"lane"})
	return t
}

// turn starts a turn's span, and returns the function that records its end.
func (t *telemetry) turn(ctx context.Context, tenant string) (context.Context, func(laneres.Receipt, error)) {
	ctx, span := t.tracer.Start(ctx, "turn", trace.WithAttributes(attribute.String("tenant", tenant)))
	return ctx, func(receipt laneres.Receipt, err error) {
		for _, a := range receipt.Attempts {
			t.call(ctx, tenant, a)
		}
		if t.turns.WithLabelValues(tenant, strconv.Itoa(laneres.HTTPStatus(err))).Inc(); err != nil {
			span.SetStatus(codes.Error, err.Error())
		}
		span.End()
	}
}

func (t *telemetry) call(ctx context.Context, tenant string, a laneres.Attempt) {
	lane, cause := string(a.Decision.Lane().ID()), laneres.Cause(0)
	_, span := t.tracer.Start(ctx, "call", trace.WithTimestamp(a.Start), trace.WithAttributes(
		attribute.String("lane", lane), attribute.Stringer("outcome", a.Outcome), attribute.Float64("charge", a.Charge),
		attribute.Int("gen_ai.usage.input_tokens", a.Usage.Input), attribute.Int("gen_ai.usage.output_tokens", a.Usage.Output)))
	if a.Failure != nil {
		cause = a.Failure.Cause
		span.SetStatus(codes.Error, a.Failure.Error())
	}
	span.End(trace.WithTimestamp(a.Start.Add(a.Took)))
	t.calls.WithLabelValues(lane, a.Outcome.String(), cause.String()).Inc()
	if t.spent.WithLabelValues(tenant, lane).Add(a.Charge); a.FirstOutput > 0 {
		t.firstOutput.WithLabelValues(lane).Observe(a.FirstOutput.Seconds())
	}
}

type gauges struct{ board *laneres.Board }

var (
	inFlight = prometheus.NewDesc("gateway_in_flight", "Calls under way.", []string{"lane", "account"}, nil)
	waiting  = prometheus.NewDesc("gateway_waiting", "Turns in a lane's queue.", []string{"lane", "account"}, nil)
	demoted  = prometheus.NewDesc("gateway_demoted", "1 if the lane is demoted.", []string{"lane", "account"}, nil)
)

func (gauges) Describe(out chan<- *prometheus.Desc) { out <- inFlight; out <- waiting; out <- demoted }

func (g gauges) Collect(out chan<- prometheus.Metric) {
	for _, s := range g.board.Status() {
		for gauge, value := range map[*prometheus.Desc]int{inFlight: s.InFlight, waiting: s.Waiting, demoted: min(1, int(s.Demoted))} {
			out <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, float64(value), string(s.Lane), s.Account)
		}
	}
}

func (g *gateway) admin() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(g.telemetry.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		page := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		_, _ = fmt.Fprintln(page, "lane\taccount\tin flight\twaiting\tcalls\tfailures\tfirst output\tdemoted")
		for _, s := range g.board.Status() {
			_, _ = fmt.Fprintf(page, "%s\t%s\t%d\t%d\t%d\t%d\t%v\t%v\n", s.Lane, s.Account, s.InFlight, s.Waiting, s.Calls, s.Failures,
				s.FirstOutput.Round(time.Millisecond), s.Demoted)
		}
		_, _ = fmt.Fprintln(page, "\ntenant\tspent this month\tcap")
		for _, t := range g.tenants {
			_, _ = fmt.Fprintf(page, "%s\t%.6f\t%g\n", t.name, g.ledger.spentBy(t), t.cap)
		}
		_ = page.Flush()
	})
	return mux
}
