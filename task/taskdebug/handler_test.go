package taskdebug_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/tasksync"
)

func (r *rig) request(method, query string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r.ServeHTTP(w, httptest.NewRequestWithContext(r.ctx, method, "/anywhere?"+query, nil))
	return w
}

func (r *rig) get(query string) string { return r.request(http.MethodGet, query).Body.String() }

func TestHandlerRefusesWritesAndUnknownFormats(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		assert.Equal(t, http.StatusMethodNotAllowed, r.request(http.MethodPost, "").Code)
		assert.Equal(t, http.StatusBadRequest, r.request(http.MethodGet, "format=xml").Code)
	})
}

func TestNamesStayText(t *testing.T) {
	const name = "<img src=x>\nCYCLE: forged"
	watch(t, func(t *testing.T, r *rig) {
		task.NewVoid(name, r.ignoreContext).On(executor.NewSerial(name)).Start(r.scope)
		want := r.after(time.Minute)

		page := r.get(`filter=<img`)
		assert.NotContains(t, page, "<img")
		assert.Contains(t, page, "&lt;img src=x&gt;")
		assert.Contains(t, page, "</html>")
		assert.NotContains(t, r.get("format=text"), "\nCYCLE")

		var got taskdebug.Snapshot
		require.NoError(t, json.Unmarshal([]byte(r.get("format=json")), &got))
		assert.Equal(t, want.Tasks, got.Tasks)
	})
}

func TestFilterKeepsAncestors(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.scope.Go("parent", await(task.NewVoid("Needle", sleep)))
		r.scope.Go("hay", sleep)
		r.after(0)
		text := r.get("format=text&filter=needle")
		assert.Contains(t, text, `3 live tasks, of which 1 match "needle"`)
		assert.Contains(t, text, "\n\"parent\" parked on ")
		assert.Contains(t, text, "\n  \"Needle\" parked on sleep")
		assert.NotContains(t, text, "hay")
	})
}

func TestPageStaysSmall(t *testing.T) {
	const each = 1000
	watch(t, func(t *testing.T, r *rig) {
		serial := executor.NewSerial("ui")
		task.NewVoid("hog", r.ignoreContext).On(serial).Start(r.scope)
		for i := range 2 * each {
			task.NewVoid(fmt.Sprint("job ", max(i, each-1)), sleep).On(serial).Start(r.scope)
		}
		assert.Len(t, r.after(0).Tasks, 2*each+1)
		page := r.get("")
		assert.Contains(t, page, "1000 ×")
		assert.Contains(t, page, "more; use the filter")
		assert.Less(t, len(page), 100_000)
	})
}

func TestWhatIsPastedIntoTheFilterMatches(t *testing.T) {
	const name = `say "hi" to C:\Users`
	watch(t, func(t *testing.T, r *rig) {
		traced := testkit.Traced(r.ctx)
		require.NoError(t, r.scope.Submit(traced, name, await(task.NewVoid("below", r.ignoreContext).Timeout(time.Second))))
		r.scope.Go("hay", sleep)
		traceID := find(t, r.after(2*time.Second), name).TraceID
		for _, text := range []string{name, "  SAY  \"hi\"\t\n", `"` + name + `"`, "traceparent: 00-" + traceID + "-00f067aa0ba902b7-01", "cancelled", "running"} {
			shown := r.get("format=text&filter=" + url.QueryEscape(text))
			assert.Contains(t, shown, "\n\""+name+`" parked`, text)
			assert.Contains(t, shown, "\n  \"below\" running, cancelled", text)
			assert.NotContains(t, shown, "hay", text)
		}
	})
}

func TestTheFilterAppliesToFindings(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		traced := testkit.Traced(r.ctx)
		var a, b tasksync.Mutex
		require.NoError(t, r.scope.Submit(traced, "debit", lockBoth(&a, &b)))
		require.NoError(t, r.scope.Submit(traced, "credit", lockBoth(&b, &a)))
		task.NewVoid("hog", r.ignoreContext).On(executor.NewSerial("ui")).Start(r.scope)
		task.NewVoid("earlier hog", deaf(2*time.Second)).On(executor.NewSerial("db")).Start(r.scope)
		s := r.after(time.Minute)
		for filter, want := range map[string][]string{
			"":                          {"CYCLE", "HELD TURN", "PAST HELD TURN"},
			"debit":                     {"CYCLE"},
			find(t, s, "debit").TraceID: {"CYCLE"}, // the finding has the trace of credit
			"hog":                       {"HELD TURN", "PAST HELD TURN"},
			"earlier":                   {"PAST HELD TURN"},
			"nothing like it":           nil,
		} {
			assert.Equal(t, want, regexp.MustCompile(`(?m)^[A-Z][A-Z ]+`).FindAllString(r.get("format=text&filter="+url.QueryEscape(filter)), -1), filter)
		}
		assert.Contains(t, r.get("filter=zzz"), "Findings that the filter hides: 2")
		assert.NotContains(t, r.get("filter=zzz"), "Nothing looks wrong")
	})
}

func TestTheFilterKeepsTheAncestorsAndDescendantsInAWaterfall(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		parent := func(name string, children ...void) void {
			return task.NewVoid(name, func(ctx context.Context) error {
				for _, child := range children {
					child.AwaitTry(ctx)
				}
				return task.Sleep(ctx, 1)
			})
		}
		parent("root", parent("hay", parent("straw")), parent("above", parent("needle", parent("below")), parent("beside"))).AwaitTry(r.ctx)
		_, waterfall, _ := strings.Cut(r.get("format=text&filter=needle"), "\nrequest, ")
		assert.Equal(t, []string{`"root"`, `"above"`, `"needle"`, `"below"`}, regexp.MustCompile(`"\w+"`).FindAllString(waterfall, -1))
		assert.Contains(t, waterfall, "and 3 that the filter hides")
	})
}

func TestALinkToARequestOutlivesTheHistory(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		traffic := func(pages int) {
			for range pages {
				taking("request", time.Second, errBoom).AwaitTry(r.ctx)
				r.get("")
			}
		}
		taking("request", 7*time.Second, errBoom).AwaitTry(r.ctx)
		link := "open=" + regexp.MustCompile(`request-\w+`).FindString(r.get(""))
		isShown := func(format string) bool {
			return regexp.MustCompile(`(?s)Recent requests.*7s from|\nrequest, [^\n]*\n[^\n]*7s from|"recent".*"duration":7000000000`).MatchString(r.get(link + "&format=" + format))
		}
		traffic(10) // before the reader has clicked
		assert.True(t, isShown("html"))
		traffic(200)
		assert.True(t, isShown("html") && isShown("text") && isShown("json"))
		assert.Contains(t, r.get("open=request-zzz"), "no longer kept")
	})
}
