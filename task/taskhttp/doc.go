// Package taskhttp makes an HTTP request a task, on the server and on the client.
//
// # Servers
//
// [Handler] runs each request as a task that is named by its route, in the caller's trace. The
// tasks that a handler starts are then one request in traces and on the debug page, and a handler
// may call task.Defer. service.HTTP wraps its server's handler in this way.
//
// # Clients
//
// A response body is read through the request's context, and a combinator or
// modifier cancels the contexts that it derives when it returns. So a body that
// wins a race, or beats a timeout, would die just as its caller got it.
// [Request] keeps the context alive until the body is closed, and closes a
// response that is never delivered.
//
// [RequestOK] also makes a status of 400 or more a failure, in the form that
// Retry understands:
//
//	resp, err := taskhttp.RequestOK("get user", client, req).
//		Timeout(time.Second).
//		Retry(task.RetryPolicy{MaxAttempts: 3}).
//		Await(ctx)
//
// A Timeout goes on applying while the body is read, as http.Client's does. The body of a
// 101 Switching Protocols is no exception: the task's Timeout or a cancellation closes its connection.
//
// Retry never repeats a request that is not idempotent and may have taken effect. A Hedge
// sends whatever it is given, so hedge only requests that are.
//
// No user information, query or fragment of a URL appears in an error's message.
package taskhttp
