package daemon

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"starling/identity"
	"starling/node/internal/health"
	"starling/node/internal/report"
	"starling/node/internal/settings"
	"starling/node/internal/solutions"
)

const endpointKey = "sk-the-teachers-key"

type chatMessage struct{ Role, Content string }

// A fakeEndpoint has a function write each reply. That is given the chat, and how often its last message has been sent.
type fakeEndpoint struct {
	*httptest.Server
	mu    sync.Mutex
	asked map[string]int
	total int
}

func serveEndpoint(t *testing.T, write func(w http.ResponseWriter, r *http.Request, chat []chatMessage, times int)) *fakeEndpoint {
	e := &fakeEndpoint{asked: map[string]int{}}
	e.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Messages []chatMessage }
		if json.NewDecoder(r.Body).Decode(&request) != nil {
			_, _ = fmt.Fprint(w, `{"data": [{"id": "/models/wise.gguf"}]}`)
			return
		}
		last := request.Messages[len(request.Messages)-1].Content
		e.mu.Lock()
		e.asked[last], e.total = e.asked[last]+1, e.total+1
		times := e.asked[last]
		e.mu.Unlock()
		write(w, r, request.Messages, times)
	}))
	t.Cleanup(e.Close)
	return e
}

func replyWith(w http.ResponseWriter, reason string, message map[string]any) {
	_ = json.NewEncoder(w).Encode(map[string]any{"choices": []any{map[string]any{"message": message, "finish_reason": reason}}})
}

var number = regexp.MustCompile(`\d+`)

// solve answers one of sumsFile's questions in steps.
func solve(w http.ResponseWriter, _ *http.Request, chat []chatMessage, _ int) {
	n := number.FindString(chat[len(chat)-1].Content)
	replyWith(w, "stop", map[string]any{"reasoning": "hm " + endpointKey, "content": "Adding nothing changes nothing.\n#### " + n})
}

// sumsFile has 40 rows, of which a few are held out.
func sumsFile(t *testing.T) string {
	rows := "question,answer\n"
	for n := 10; n < 50; n++ {
		rows += fmt.Sprintf("What is %d + 0?,%d\n", n, n)
	}
	path := filepath.Join(t.TempDir(), "sums.csv")
	noError(t, os.WriteFile(path, []byte(rows), 0o600))
	return path
}

func trainingRows(n *Node) int64 { return int64(len(n.run.Set.Files()[0].TrainingRows())) }

func teacherAt(t *testing.T, e *fakeEndpoint) Config {
	c := Config{Home: t.TempDir(), Teaching: settings.Teaching{Teaches: true, Endpoint: e.URL, EndpointKey: endpointKey}}
	c.Data, c.Completions = []string{sumsFile(t)}, 1
	return c
}

func TestATeacherSolvesEachTrainingRowOnceAndKeepsNoKey(t *testing.T) {
	e := serveEndpoint(t, solve)
	c, log := teacherAt(t, e), new(bytes.Buffer)
	c.Log, c.MaxRequests = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})), new(10)
	if s := runNode(t, c); e.total != 10 || s.Status.Teaching.Solved != 10 {
		t.Fatalf("after %d requests: %+v", e.total, s.Status.Teaching)
	}

	n := openNode(t, Config{Home: c.Home, Log: c.Log, Forget: []string{"max-requests"}, Teaching: settings.Teaching{Teaches: true, EndpointKey: endpointKey}})
	noError(t, n.Run(t.Context()))
	s, rows := n.Snapshot(), trainingRows(n)
	if solved := n.exchange.Library().Counts().Questions; solved != rows || int64(e.total) != rows || rows == 40 {
		t.Errorf("%d requests solved %d of %d training rows", e.total, solved, rows)
	}
	if got := s.Groups[0].Completions[0].Text; !strings.HasPrefix(got, "<think>\nhm [key]\n</think>\n\nAdding") {
		t.Errorf("the solution is %q", got)
	}
	noError(t, n.Close())
	shown, _ := json.Marshal(s)
	files := folderContents(t, c.Home)
	if all := fmt.Sprint(files, log, string(shown)); strings.Contains(all, endpointKey) || strings.Contains(all, ".ckpt") {
		t.Error("the key has been kept or shown, or a checkpoint written")
	}

	noError(t, UseSolutions(t.Context(), Config{Home: c.Home}, func(l solutions.Library) error {
		got, err := l.Export(t.Context(), io.Discard, solutions.Selection{})
		if int64(got.Written) != rows {
			t.Errorf("the stopped teacher's home exports %+v, and not %d solutions", got, rows)
		}
		return err
	}))
}

func TestAFailedRequestIsNoWrongAnswer(t *testing.T) {
	e := serveEndpoint(t, func(w http.ResponseWriter, r *http.Request, chat []chatMessage, times int) {
		switch last := chat[len(chat)-1].Content; {
		case times > 1:
			solve(w, r, chat, times)
		case strings.Contains(last, "11"):
			<-r.Context().Done()
		case strings.Contains(last, "12"):
			panic(http.ErrAbortHandler)
		case strings.Contains(last, "13"):
			http.Error(w, `{"error": {"message": "too long"}}`, http.StatusBadRequest)
		case strings.Contains(last, "14"):
			replyWith(w, "length", map[string]any{"content": "Well"})
		case strings.Contains(last, "15"):
			_, _ = fmt.Fprint(w, "<html>")
		case strings.Contains(last, "16"):
			replyWith(w, "stop", map[string]any{"content": nil})
		case strings.Contains(last, "17"):
			replyWith(w, "content_filter", map[string]any{"content": "I"})
		default:
			solve(w, r, chat, times)
		}
	})
	c := teacherAt(t, e)
	c.EndpointTimeout = 2 * time.Second
	n := openNode(t, c)
	noError(t, n.Run(t.Context()))
	s := n.Status()
	if l := s.Teaching; l.Solved != trainingRows(n) || l.Questions != l.Solved || l.Failed < 3 || warningText(s, health.EndpointFailing) == "" {
		t.Errorf("%+v, with the warnings %v", l, s.Warnings)
	}
}

func TestAWrongKeyEndsATeacher(t *testing.T) {
	c := teacherAt(t, serveEndpoint(t, func(w http.ResponseWriter, r *http.Request, _ []chatMessage, _ int) {
		http.Error(w, "no "+r.Header.Get("Authorization"), http.StatusUnauthorized)
	}))
	errorWith(t, openNode(t, c).Run(t.Context()), `401 Unauthorized: "no Bearer [key]\n"; check`)
}

func TestATeacherPlaysEpisodesThroughAnEndpoint(t *testing.T) {
	c := teacherAt(t, serveEndpoint(t, func(w http.ResponseWriter, _ *http.Request, chat []chatMessage, _ int) {
		last := chat[len(chat)-1]
		if last.Role == "tool" {
			replyWith(w, "stop", map[string]any{"content": last.Content})
			return
		}
		arguments, _ := json.Marshal(map[string]string{"expression": strings.Trim(last.Content, "What is?")})
		call := map[string]any{"function": map[string]any{"name": "calculator", "arguments": string(arguments)}}
		replyWith(w, "tool_calls", map[string]any{"tool_calls": []any{call}})
	}))
	c.Data, c.Tasks, c.MaxRequests, c.Parallel = nil, []string{"calculator:1"}, new(7), 1
	if l := runNode(t, c).Status.Teaching; *l != (report.TeacherCounts{Requests: 7, Questions: 3, Solved: 3}) {
		t.Errorf("%+v", l)
	}
}

func TestALocalTeacherIsFrozenAndGoesOnWhereItStopped(t *testing.T) {
	c := loneStarter(t.TempDir(), 0)
	c.Teaches, c.Tasks, c.MaxRequests = true, []string{"max:1"}, new(41)
	var solved int64
	for range 2 {
		n := openNode(t, c)
		noError(t, n.Run(t.Context()))
		l := n.Status().Teaching
		if solved += l.Solved; l.Requests != 41 || l.Solved < 10 || n.exchange.Library().Counts().Questions != solved || !n.run.Policy.Info().Plan.Frozen {
			t.Errorf("%+v, and the library has %+v", l, n.exchange.Library().Counts())
		}
		noError(t, n.Close())
	}
	if _, err := os.Stat(filepath.Join(c.Home, "checkpoints")); err == nil {
		t.Error("the home has checkpoints")
	}
}

// The teacher has finished before either pupil comes, so all that they get is from its library.
func TestOnlyAPupilThatTrustsTheTeacherLearnsItsWords(t *testing.T) {
	const words = "so #### "
	c := teacherAt(t, serveEndpoint(t, func(w http.ResponseWriter, _ *http.Request, chat []chatMessage, _ int) {
		replyWith(w, "stop", map[string]any{"content": words + number.FindString(chat[len(chat)-1].Content)})
	}))
	runNode(t, c)
	c.MaxRequests, c.Swarm = new(0), &SwarmConfig{Name: "lab", ShareData: true, Listen: []string{"127.0.0.1:0"}}
	teacher, _ := startNode(t, c)
	status, rows := teacher.Status(), trainingRows(teacher)

	for _, trust := range [][]string{nil, {status.ID}} {
		p := loneStarter(t.TempDir(), 1)
		p.Local, p.EvalQuestions, p.Swarm = new(0), 2, &SwarmConfig{Join: []string{status.Invite}, Trust: trust, Listen: c.Listen}
		pupil := openNode(t, p)
		awaitStatus(t, pupil, "the library", func(report.Status) bool { return pupil.exchange.Library().Counts().Questions == rows })
		noError(t, pupil.Run(t.Context()))
		last, each := pupil.Snapshot().Last, len("10.") // the starter has a token for each byte, and one for the end
		if trust != nil {
			each += len(words)
		}
		if last.GroupsForeign == 0 || last.TrainedTokens%(each*last.GroupsForeign) != 0 {
			t.Errorf("trusting %v, it trained on %d tokens of %d solutions", trust, last.TrainedTokens, last.GroupsForeign)
		}
		memory, _ := json.Marshal(pupil.trainer.Learner.Memory)
		if trust == nil && strings.Contains(string(memory), words) {
			t.Errorf("it remembers %s", memory)
		}
		noError(t, pupil.Close())
	}
}

func TestAHomeIsATeachersOrATrainers(t *testing.T) {
	trainer, teacher := loneStarter(t.TempDir(), 1), teacherAt(t, serveEndpoint(t, solve))
	noError(t, openNode(t, trainer).Close())
	noError(t, openNode(t, teacher).Close())
	trainer.Home, teacher.Home = teacher.Home, trainer.Home
	_, err := Open(t.Context(), trainer)
	errorWith(t, err, "belongs to a teacher")
	_, err = Open(t.Context(), teacher)
	errorWith(t, err, "belongs to a node that trains")
}

// The model is named and the teacher is never run, so nothing is sent to the other machine.
func TestQuestionsGoToAnEndpointOnlyOnTheUsersWord(t *testing.T) {
	opens := func(c Config, refusal string) {
		t.Helper()
		n, err := Open(t.Context(), c)
		if refusal != "" {
			errorWith(t, err, refusal)
			return
		}
		noError(t, err)
		noError(t, n.Close())
	}
	c := teacherAt(t, serveEndpoint(t, solve))
	c.Endpoint, c.Model.Name = "https://models.example/v1", "wise"
	c.Swarm = &SwarmConfig{Name: "lab", Key: identity.GenerateSwarmKey(), Listen: []string{"127.0.0.1:0"}}
	opens(c, "add --send-rows")
	c.SendRows = true
	opens(c, "")

	restart := Config{Home: c.Home, Swarm: c.Swarm, Teaching: settings.Teaching{Teaches: true}}
	opens(restart, "")
	other := restart
	other.Data = []string{sumsFile(t)}
	opens(other, "give it once with --endpoint")
	t.Setenv("XDG_CONFIG_HOME", t.TempDir()) // as if the home were a copy of someone else's
	opens(restart, "give it once with --endpoint")

	alone := Config{Home: c.Home, Model: c.Model, Teaching: settings.Teaching{Teaches: true, Endpoint: c.Endpoint}}
	alone.Data = []string{filepath.Join(c.Home, "data", "private", filepath.Base(other.Data[0]))}
	noError(t, os.CopyFS(filepath.Dir(alone.Data[0]), os.DirFS(filepath.Dir(other.Data[0]))))
	opens(alone, "add --send-rows")
}
