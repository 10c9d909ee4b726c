package right

import (
	"context"
	"io"
	"log"
	"net/http"

	"cases/client"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskhttp"
	"github.com/cotask/cotask/trycontainer"
)

func drain(body io.ReadCloser) { body.Close() }

func closes(ctx context.Context, req *http.Request) error {
	a, err := taskhttp.Request("a", nil, req).Await(ctx)
	if err != nil {
		return err
	}
	log.Print(a.Status)
	if err := taskhttp.CheckStatus(a); err != nil {
		return err
	}
	defer a.Body.Close()

	var b *http.Response
	defer func() { b.Body.Close() }()
	b, _ = client.Get(req).Await(ctx)
	if b.StatusCode != http.StatusOK {
		return io.EOF
	}

	c, _ := task.Race(ctx, client.Get(req), client.Get(req))
	body := c.Body
	defer drain(body)

	d := client.Get(req)
	if _, err := d.Await(ctx); err != nil {
		return err
	}
	client.Get(req).Finally(func(t trycontainer.Try[*http.Response]) { drain(t.ValueOr(a).Body) }).Detach(ctx)
	return d.Value().Body.Close()
}

type download struct{ resp *http.Response }

func passesOn(ctx context.Context, req *http.Request, d *download, out chan any, into []*http.Response, w io.Writer) (named *http.Response) {
	d.resp, _ = client.Get(req).Await(ctx)
	alias := into
	alias[0], _ = client.Get(req).Await(ctx)
	named, _ = client.Get(req).Await(ctx)
	sent, _ := client.Get(req).Await(ctx)
	out <- sent
	stored, _ := client.Get(req).Await(ctx)
	out <- download{stored}
	out <- client.Get(req).Detach(ctx)
	written, _ := client.Get(req).Await(ctx)
	_ = written.Write(w)
	piped, _ := client.Get(req).Await(ctx)
	_, _ = http.Post("", "", piped.Body)
	return
}

func keptIndirectly(ctx context.Context, req *http.Request, pending map[any]bool, closeLater func(**http.Response)) {
	var resp *http.Response
	defer closeLater(&resp)
	resp, _ = client.Get(req).Await(ctx)
	pending[client.Get(req).Detach(ctx)] = true
}

func retries(ctx context.Context, req *http.Request) (io.ReadCloser, error) {
	var resp *http.Response
	var err error
	for range 3 {
		if resp != nil {
			resp.Body.Close()
		}
		resp, err = client.Get(req).Await(ctx)
	}
	return nil, err
}

func looksBeforeTheError(ctx context.Context, req *http.Request) (io.ReadCloser, error) {
	resp, err := client.Get(req).Await(ctx)
	if err == nil && resp.StatusCode != http.StatusOK {
		log.Print(resp.Status)
	}
	if err != nil {
		log.Print(err)
	} else if resp.Close {
		log.Print("last")
	}
	switch {
	case err == nil:
		log.Print(resp.Status)
	default:
		return nil, err
	}
	return resp.Body, nil
}

func headers(ctx context.Context, req *http.Request) (*http.Response, error) {
	resp, err := client.Get(req).Await(ctx)
	if err == nil {
		resp.Body.Close()
	}
	return resp, err
}

func closedAlready(ctx context.Context, req *http.Request) {
	resp, _ := headers(ctx, req)
	log.Print(resp.Status)
	all, _ := task.All(ctx, client.Get(req), client.Get(req))
	for i := range all {
		all[i].Body.Close()
	}
}

func recursive(ctx context.Context) (int, error) {
	var again func(context.Context) (int, error)
	again = func(ctx context.Context) (int, error) { return task.New("again", again).Await(ctx) }
	_, _ = again(ctx)
	return task.New("recursive", recursive).Await(ctx)
}

func testsTheErrorAgain(ctx context.Context, req *http.Request) error {
	resp, err := taskhttp.Request("a", nil, req).Await(ctx)
	if err != nil || resp.StatusCode != http.StatusOK {
		if err != nil {
			return err
		}
		log.Print(resp.Status)
	}
	return resp.Body.Close()
}
