// Package taskhttp runs HTTP requests as tasks, in clients and in servers.
//
// # Clients
//
// [Request] and [RequestOK] return a task that sends a request. You can give that task a timeout
// and retries, or race it against other tasks:
//
//	resp, err := taskhttp.RequestOK("get user", client, req).
//		Timeout(time.Second).
//		Retry(task.RetryPolicy{MaxAttempts: 3}).
//		Await(ctx)
//	if err != nil {
//		return err
//	}
//	defer resp.Body.Close()
//
// Request succeeds with any response. RequestOK fails with a [*StatusError] if the status is 400 or
// higher, and tells Retry which statuses are worth another attempt.
//
// Use these functions instead of calling [http.Client.Do] in a task of your own. A response body is
// read through the request's context, and Timeout, Race and similar functions cancel that context
// when they return. The body would therefore fail just as you received it. The tasks of this
// package keep the context alive until you close the body. They also close any response that never
// reaches you, such as one that lost a race.
//
// # Timeouts
//
// A Timeout keeps counting while you read the response body, as the timeout of an [http.Client]
// does. After a 101 Switching Protocols response the body is the connection itself, so the task's
// Timeout or a cancellation closes that connection.
//
// # Retries
//
// When a request fails and may have taken effect, Retry does not repeat it unless the request is
// idempotent. That covers only the request's own error: a Retry around a larger task sends the
// request again if that task fails for another reason, such as an error in reading the response.
//
// [Request] defines which requests are idempotent, and [CheckStatus] lists the statuses that are
// retried. [task.Hedge] has no such protection: it sends every request that you give it, so hedge
// only idempotent requests.
//
// # Errors
//
// URLs often contain secrets, so error messages leave out the user information, the query and the
// fragment of every URL.
//
// # Servers
//
// [Handler] wraps an [http.Handler] and runs each incoming request as a task. The task is named
// after the request's route, and continues the caller's trace. The tasks that your handler starts
// are its children, so traces and the page of package taskdebug show them as one request. Your
// handler may also call [task.Defer] to register a cleanup, which is a function that runs when the
// request's task ends.
//
// If you use service.HTTP, it calls Handler for you.
//
// The manual has more: https://github.com/cotask/cotask/blob/main/docs/http.md
package taskhttp
