package serve

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"starling/node/internal/report"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"starling/node/internal/api"
)

// request calls the handler directly. Headers alternate names and values.
func request(h http.Handler, method, path string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, "http://127.0.0.1:7827"+path, nil)
	for i := 0; i < len(headers); i += 2 {
		if headers[i] == "Host" {
			r.Host = headers[i+1]
		} else {
			r.Header.Set(headers[i], headers[i+1])
		}
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func TestGuard(t *testing.T) {
	loopback := api.Guard{}
	open := api.Guard{Token: "secret", Hosts: []string{"rig"}, AnyAddress: true}
	const bearer = "Bearer secret"
	password := "Basic " + base64.StdEncoding.EncodeToString([]byte("anyone:secret"))
	for _, c := range []struct {
		name    string
		guard   api.Guard
		headers []string
		want    int
	}{
		{"a program", loopback, nil, 200},
		{"a tunnel's port", loopback, []string{"Host", "localhost:9000"}, 200},
		{"IPv6", loopback, []string{"Host", "[::1]:7827"}, 200},
		{"the page itself", loopback, []string{"Origin", "http://127.0.0.1:7827"}, 200},
		{"a rebound name", loopback, []string{"Host", "evil.example:7827"}, 403},
		{"a name that starts as loopback", loopback, []string{"Host", "127.0.0.1.evil.example"}, 403},
		{"a name that starts as localhost", loopback, []string{"Host", "localhost.evil.example"}, 403},
		{"another address", loopback, []string{"Host", "192.0.2.1"}, 403},
		{"no host", loopback, []string{"Host", ""}, 403},
		{"another site", loopback, []string{"Origin", "https://evil.example"}, 403},
		{"another local server", loopback, []string{"Origin", "http://127.0.0.1:3000"}, 403},
		{"a sandboxed frame", loopback, []string{"Origin", "null"}, 403},
		{"no token", open, nil, 401},
		{"a wrong token", open, []string{"Authorization", "Bearer secre"}, 401},
		{"a token", open, []string{"Authorization", bearer, "Host", "192.0.2.1:7827"}, 200},
		{"a password", open, []string{"Authorization", password, "Host", "RIG:7827"}, 200},
		{"a token under a foreign name", open, []string{"Authorization", bearer, "Host", "evil.example"}, 403},
		{"a remembered password from another site", open, []string{"Authorization", password, "Origin", "https://evil.example"}, 403},
	} {
		t.Run(c.name, func(t *testing.T) {
			n := newFakeNode(0, 2)
			h := handlerFor("", c.guard, n)
			for _, path := range []string{"/", "/assets/main.js", "/status", "/snapshots", "/metrics", "/health"} {
				if got := request(h, "GET", path, c.headers...).Code; got != c.want {
					t.Errorf("GET %s: %d, want %d", path, got, c.want)
				}
			}
			if got := request(h, "POST", "/pause", c.headers...).Code; got != c.want || n.paused.Load() != (c.want == 200) {
				t.Errorf("POST /pause: %d, want %d; paused: %v", got, c.want, n.paused.Load())
			}
		})
	}
}

func TestPauseReachesOneNodeOrAll(t *testing.T) {
	first, second := newFakeNode(0, 2), newFakeNode(1, 2)
	h := handlerFor("", api.Guard{}, first, second)
	for _, step := range []struct {
		method, path string
		code         int
		paused       [2]bool
	}{
		{"GET", "/pause", 405, [2]bool{}}, // any page can make a browser GET, with no Origin
		{"POST", "/pause?node=stranger", 404, [2]bool{}},
		{"POST", "/pause?node=" + fakeID(1), 200, [2]bool{false, true}},
		{"POST", "/pause", 200, [2]bool{true, true}},
		{"POST", "/resume?node=" + fakeID(0), 200, [2]bool{false, true}},
	} {
		code := request(h, step.method, step.path).Code
		if paused := [2]bool{first.paused.Load(), second.paused.Load()}; code != step.code || paused != step.paused {
			t.Errorf("%s %s: %d and paused %v, want %d and %v", step.method, step.path, code, paused, step.code, step.paused)
		}
	}
}

func TestStatusHasEveryPromisedField(t *testing.T) {
	var status map[string]json.RawMessage
	body := request(handlerFor("http://here", api.Guard{}, &fakeNode{}), "GET", "/status").Body
	if err := json.Unmarshal(body.Bytes(), &status); err != nil {
		t.Fatal(err)
	}
	for field, want := range map[string]string{
		"id": `""`, "round": "0", "phase": `""`, "peers": "0", "addresses": "[]", "groups_received": "0", "groups_trained_foreign": "0",
		"heldout_before": "null", "heldout_now": "null", "api": `"http://here"`, "warnings": "[]",
	} {
		if got := string(status[field]); got != want {
			t.Errorf("%s is %q, want %s", field, got, want)
		}
	}
}

func TestHealthFailsOnceANodeStops(t *testing.T) {
	n := newFakeNode(0, 1)
	n.snapshot.Status.Phase = report.Stopped
	if code := request(handlerFor("", api.Guard{}, n), "GET", "/health").Code; code != 503 {
		t.Errorf("a stopped node's health is %d", code)
	}
}

func TestMetricsParseWhateverTheText(t *testing.T) {
	body := request(handlerFor("", api.Guard{}, newHostileNode(), newFakeNode(1, 2), &fakeNode{}), "GET", "/metrics").Body
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(body)
	if err != nil {
		t.Fatal(err)
	}
	if got := families["starling_heldout_accuracy"].GetMetric(); len(got) != 2 || got[1].GetGauge().GetValue() != 0.51 {
		t.Errorf("held-out accuracy is %v, want it for the two nodes that have measured it", got)
	}
	if got := families["starling_warnings"].GetMetric(); len(got) != 1 || got[0].GetGauge().GetValue() != 2 {
		t.Errorf("warnings are %v, want one code counted twice", got)
	}
	if got := families["starling_groups_dropped_total"].GetMetric()[0]; got.GetLabel()[1].GetValue() != hostile || got.GetCounter().GetValue() != 1 {
		t.Errorf("the hostile label came back as %v", got)
	}
	if families["go_goroutines"] == nil {
		t.Error("the runtime's metrics are missing")
	}
}
