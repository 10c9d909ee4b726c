// Package taskhttp makes an HTTP request a task.
//
// A response body is read through the request's context, and a combinator or
// modifier cancels the contexts that it derives when it returns. So a body that
// wins a race, or beats a timeout, would die just as its caller got it.
// [Request] keeps the context alive until the body is closed, and closes a
// response that is never delivered.
//
// [RequestOK] also makes a status of 400 or more a failure, in the form that
// Retry and Hedge understand:
//
//	resp, err := taskhttp.RequestOK("get user", client, req).
//		Timeout(time.Second).
//		Retry(task.RetryPolicy{MaxAttempts: 3}).
//		Await(ctx)
//
// A Timeout goes on applying while the body is read, as http.Client's does.
// Whether a request is safe to send twice is for the caller to judge.
package taskhttp
