// Runner serves the commands of ../runner.py with the Go client.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"tensord"
	pb "tensord/tensordpb"
)

type runner struct {
	session *tensord.Session
}

func main() {
	if dns := os.Getenv("RUNNER_DNS"); dns != "" {
		dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial("udp", dns) }
		net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: dial}
	}
	var r runner
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := strings.Split(lines.Text(), "\t")
		answer, err := r.run(context.Background(), words[0], words[1:])
		if e, ok := errors.AsType[*tensord.Error](err); ok {
			if line := e.Metadata["line"]; line != "" {
				e.Message += " at " + line + ":" + e.Metadata["column"]
			}
			fmt.Printf("error\t%d\t%s\t%s\n", e.Code, e.Reason, strings.ReplaceAll(e.Message, "\n", " "))
		} else {
			fmt.Printf("ok\t%v\n", must(answer, err))
		}
	}
}

func (r *runner) run(ctx context.Context, command string, args []string) (any, error) {
	var p tensord.Program
	switch command {
	case "open":
		client, err := newClient()
		if err == nil {
			r.session, err = client.OpenWith(ctx, &pb.OpenSessionRequest{Name: args[0], InMemory: len(args) > 1})
		}
		return "", err
	case "drop":
		client := must(newClient())
		defer client.Close()
		return "", client.Invoke(ctx, func(ctx context.Context, stub pb.TensorServiceClient) error {
			_, err := stub.DeleteSession(ctx, &pb.DeleteSessionRequest{Name: args[0]})
			return err
		})
	case "close":
		return "", r.session.Close()
	case "upload":
		return version(r.session.Upload(ctx, args[0], operand(args[1]).(tensord.Tensor)))
	case "append":
		return version(r.session.Append(ctx, args[0], operand(args[1]).(tensord.Tensor)))
	case "delete":
		return "", r.session.Delete(ctx, args[0])
	case "list":
		infos, err := r.session.List(ctx, args[0])
		var names []string
		for _, info := range infos {
			names = append(names, info.GetName())
		}
		return strings.Join(names, " "), err
	case "download":
		return "", save(r.session.Download(ctx, args[0]))
	case "numbers":
		t, err := r.session.Download(ctx, args[0])
		if err != nil {
			return nil, err
		}
		_, numbers := native(t)
		return numbers(), nil
	case "version":
		return version(r.session.Info(ctx, args[0]))
	case "wait":
		ctx, cancel := context.WithTimeout(ctx, must(time.ParseDuration(args[2]+"s")))
		defer cancel()
		return version(r.session.Wait(ctx, args[0], must(strconv.ParseUint(args[1], 10, 64))))
	case "fetch":
		p.Fetch("y", operand(args[0]))
		return "", saveY(r.session.Execute(ctx, &p))
	case "compute":
		function := pb.Elementwise_Function_value["FUNCTION_"+strings.ToUpper(args[0])]
		p.Fetch("y", elementwise(&p, pb.Elementwise_Function(function), operand(args[1]), operand(args[2])))
		return "", saveY(r.session.Execute(ctx, &p))
	case "rename":
		p.Store(args[1], tensord.Stored(args[0]))
		p.Delete(args[0])
		p.Require(args[1], 0)
		_, err := r.session.Execute(ctx, &p)
		return "", err
	case "increment":
		p.RequestID = args[2]
		p.Store(args[0], elementwise(&p, pb.Elementwise_FUNCTION_ADD, tensord.Stored(args[0]), tensord.Int(1)))
		errs := make([]error, must(strconv.Atoi(args[1])))
		var group sync.WaitGroup
		var fetched error
		if len(args) > 3 {
			var large tensord.Program
			large.Fetch("y", operand(args[3]))
			group.Go(func() { fetched = saveY(r.session.Execute(ctx, &large)) })
		}
		for i := range errs {
			group.Go(func() { _, errs[i] = r.session.Execute(ctx, &p) })
		}
		group.Wait()
		return "", errors.Join(append(errs, fetched)...)
	case "eval":
		inputs := tensord.Inputs{}
		for i := 1; i < len(args); i += 2 {
			inputs[args[i]] = operand(args[i+1])
		}
		results, err := r.session.Eval(ctx, args[0], inputs)
		if n := len(results.Values); n > 0 {
			err = save(results.Values[n-1], err)
		}
		return strings.Join(results.Names, "|"), err
	case "define":
		if len(args) > 1 {
			return "", r.session.DefineText(ctx, args[0], args[1], args[2])
		}
		return "", r.session.Define(ctx, args[0], scale())
	case "deploy":
		p.Define(args[0], scale())
		p.DeleteProgram(args[1])
		p.Store("factor", operand(args[2]))
		_, err := r.session.Execute(ctx, &p)
		return "", err
	case "called":
		results, err := r.session.Call(ctx, args[0], map[string]tensord.Value{"x": operand(args[1])})
		return results.Called[args[0]], err
	case "call":
		return "", saveY(r.session.Call(ctx, args[0], map[string]tensord.Value{"x": operand(args[1])}))
	case "table":
		return r.table(ctx, args[0], args[1], args[2:])
	}
	panic(command)
}

func (r *runner) table(ctx context.Context, name, command string, args []string) (any, error) {
	t := r.session.Table(name)
	switch command {
	case "upsert":
		return t.Upsert(ctx, plain(args[0]), named(args[1:]))
	case "delete":
		return t.Delete(ctx, plain(args[0]))
	case "delete_where":
		return t.DeleteWhere(ctx, args[0], named(args[1:]))
	case "count":
		return t.Count(ctx, args[0], named(args[1:]))
	case "get":
		rows, err := t.Get(ctx, plain(args[0]), columns(args[1])...)
		return "", saveRows(0, rows, err)
	case "scan":
		options := scanOptions(args[1:])
		if args[0] != "" {
			options.After = plain(args[0])
		}
		rows, err := t.Scan(ctx, options)
		return "", saveRows(0, rows, err)
	case "pages":
		var errs []error
		for rows, err := range t.Pages(ctx, scanOptions(args)) {
			errs = append(errs, saveRows(len(errs), rows, err))
		}
		return "", errors.Join(errs...)
	case "search":
		metric := map[string]tensord.Metric{"dot": tensord.Dot, "cosine": tensord.Cosine, "l2": tensord.L2}[args[3]]
		rows, err := t.Search(ctx, args[0], plain(args[1]), tensord.SearchOptions{
			K: must(strconv.Atoi(args[2])), Metric: metric, Columns: columns(args[4]), Where: args[5], Params: named(args[6:]),
		})
		return "", saveRows(0, rows, err)
	case "set_column":
		return "", t.SetColumn(ctx, args[0], plain(args[1]))
	case "fill_column":
		return "", t.FillColumn(ctx, args[0], plain(args[1]))
	case "drop_column":
		return "", t.DropColumn(ctx, args[0])
	case "drop":
		return "", t.Drop(ctx)
	case "replace":
		var p tensord.Program
		p.Table(name).Upsert(plain(args[0]), named(args[1:3]))
		p.Table(name).Delete(plain(args[3]))
		p.Store(args[4], operand(args[2]))
		p.Require(args[4], 0)
		_, err := r.session.Execute(ctx, &p)
		return "", err
	}
	panic(command)
}

func scanOptions(args []string) tensord.ScanOptions {
	return tensord.ScanOptions{Limit: must(strconv.Atoi(args[0])), Columns: columns(args[1]), Where: args[2], Params: named(args[3:])}
}

func columns(word string) []string {
	return strings.FieldsFunc(word, func(r rune) bool { return r == ',' })
}

func named(pairs []string) map[string]any {
	values := map[string]any{}
	for pair := range slices.Chunk(pairs, 2) {
		values[pair[0]] = plain(pair[1])
	}
	return values
}

// plain is operand, in Go's own types for the dtypes that tables are tested with.
func plain(word string) any {
	switch value := operand(word).(type) {
	case tensord.Int:
		return int(value)
	case tensord.Float:
		return float64(value)
	case tensord.String:
		return string(value)
	case tensord.Tensor:
		return map[pb.Dtype]func(tensord.Tensor) any{
			pb.Dtype_DTYPE_I32:    nested[int32],
			pb.Dtype_DTYPE_I64:    nested[int64],
			pb.Dtype_DTYPE_F32:    nested[float32],
			pb.Dtype_DTYPE_STRING: nested[string],
		}[value.Dtype()](value)
	}
	panic(word)
}

func nested[T tensord.Element](t tensord.Tensor) any {
	elements := must(tensord.Elements[T](t))
	if shape := t.Shape(); len(shape) == 2 {
		return slices.Collect(slices.Chunk(elements, int(shape[1])))
	}
	return elements
}

func saveRows(page int, rows tensord.Rows, err error) error {
	if err != nil {
		return err
	}
	parts := maps.Clone(rows.Columns)
	parts["key"] = rows.Keys
	if rows.Found != nil {
		parts["found"] = tensord.NewTensor(rows.Found, int64(len(rows.Found)))
	}
	if rows.Scores.Dtype() != pb.Dtype_DTYPE_UNSPECIFIED {
		parts["score"] = rows.Scores
	}
	for name, part := range parts {
		must(0, write(fmt.Sprintf("rows.%d.%s.pb", page, name), part))
	}
	return nil
}

func newClient() (*tensord.Client, error) {
	marked := func(ctx context.Context) context.Context {
		return metadata.AppendToOutgoingContext(ctx, "x-runner", "yes")
	}
	unary := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, next grpc.UnaryInvoker, options ...grpc.CallOption) error {
		return next(marked(ctx), method, request, reply, conn, options...)
	}
	stream := func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, next grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
		return next(marked(ctx), desc, conn, method, options...)
	}
	return tensord.NewClient(tensord.ConfigFromEnv(), grpc.WithUnaryInterceptor(unary), grpc.WithStreamInterceptor(stream))
}

func elementwise(p *tensord.Program, function pb.Elementwise_Function, inputs ...tensord.Value) tensord.Value {
	return p.Apply(&pb.Step{Op: &pb.Step_Elementwise{Elementwise: &pb.Elementwise{Function: function}}}, inputs...)
}

func scale() *tensord.Program {
	var p tensord.Program
	p.Fetch("y", elementwise(&p, pb.Elementwise_FUNCTION_MULTIPLY, p.Parameter("x"), tensord.Stored("factor")))
	return &p
}

func operand(word string) tensord.Value {
	switch kind, text, _ := strings.Cut(word, ":"); kind {
	case "stored":
		return tensord.Stored(text)
	case "bool":
		return tensord.Bool(text == "true")
	case "int":
		return tensord.Int(must(strconv.ParseInt(text, 10, 64)))
	case "uint":
		return tensord.Uint(must(strconv.ParseUint(text, 10, 64)))
	case "float":
		return tensord.Float(must(strconv.ParseFloat(text, 64)))
	case "string":
		return tensord.String(text)
	case "malformed":
		return tensord.String("\xff")
	default:
		var message pb.Tensor
		must(0, proto.Unmarshal(must(os.ReadFile(text)), &message))
		t, _ := native(must(tensord.TensorFromProto(&message)))
		return t
	}
}

func version(info *pb.TensorInfo, err error) (any, error) {
	return info.GetVersion(), err
}

func saveY(results tensord.Results, err error) error {
	return save(results.Tensors["y"], err)
}

func save(t tensord.Tensor, err error) error {
	if err != nil {
		return err
	}
	return write("result.pb", t)
}

func write(file string, t tensord.Tensor) error {
	t, _ = native(t)
	return os.WriteFile(file, must(proto.Marshal(t.Proto())), 0o600)
}

// native rebuilds a tensor from a slice of its elements, and offers those as text.
func native(t tensord.Tensor) (tensord.Tensor, func() string) {
	return map[pb.Dtype]func(tensord.Tensor) (tensord.Tensor, func() string){
		pb.Dtype_DTYPE_BOOL: through[bool],
		pb.Dtype_DTYPE_U8:   through[uint8],
		pb.Dtype_DTYPE_U16:  through[uint16],
		pb.Dtype_DTYPE_U32:  through[uint32],
		pb.Dtype_DTYPE_U64:  through[uint64],
		pb.Dtype_DTYPE_I8:   through[int8],
		pb.Dtype_DTYPE_I16:  through[int16],
		pb.Dtype_DTYPE_I32:  through[int32],
		pb.Dtype_DTYPE_I64:  through[int64],
		pb.Dtype_DTYPE_F16:  through[tensord.Float16],
		pb.Dtype_DTYPE_BF16: through[tensord.BFloat16],
		pb.Dtype_DTYPE_F32:  through[float32],
		pb.Dtype_DTYPE_F64:  through[float64],
		pb.Dtype_DTYPE_C64:  through[complex64],
		pb.Dtype_DTYPE_C128: through[complex128],

		pb.Dtype_DTYPE_STRING: through[string],
	}[t.Dtype()](t)
}

func through[T tensord.Element](t tensord.Tensor) (tensord.Tensor, func() string) {
	elements := must(tensord.Elements[T](t))
	return tensord.NewTensor(elements, t.Shape()...), func() string {
		var numbers []any
		for _, element := range elements {
			switch x := any(element).(type) {
			case interface{ Float64() float64 }:
				numbers = append(numbers, x.Float64())
			case float32:
				numbers = append(numbers, float64(x))
			case complex64:
				numbers = append(numbers, float64(real(x)), float64(imag(x)))
			case complex128:
				numbers = append(numbers, real(x), imag(x))
			default:
				numbers = append(numbers, x)
			}
		}
		return strings.Trim(fmt.Sprint(numbers), "[]")
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
