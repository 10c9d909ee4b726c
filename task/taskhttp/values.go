package taskhttp

import "context"

// An overlay has the values of first, and then those of its Context.
type overlay struct {
	context.Context
	first context.Context
}

func (o *overlay) Value(key any) any {
	if value := o.first.Value(key); value != nil {
		return value
	}
	return o.Context.Value(key)
}
