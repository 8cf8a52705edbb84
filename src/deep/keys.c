/*
 * keys.c
 *	  The only part of the deep checks that calls types' functions and users'
 *	  expressions.  Runs in a step, so as the table's owner where that matters.
 *
 * Every value that they get has passed the rules of page/values.c, and is
 * neither compressed nor in the TOAST table.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/sysattr.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"

#include "db/runas.h"
#include "deep/keys.h"
#include "deep/opaque.h"
#include "deep/unpack.h"

/* Fetching a larger value for a key would make a step long. */
#define LARGEST_SOURCE (1024 * 1024)

/* Functions keep state that is good for one transaction, so this is too. */
typedef struct BgvKeyCode
{
	FmgrInfo comparators[INDEX_MAX_KEYS];
	FunctionCallInfo calls[INDEX_MAX_KEYS];

	ExprContext *context; /* NULL until the expressions are needed */
	ExprState *predicate;
	List *expressions;
	Bitmapset *sources; /* as pull_varattnos() gives them */
} BgvKeyCode;

static BgvKeyCode *
code_of(BgvCheck *check, BgvIndex *index)
{
	if (index->code_step != check->step)
	{
		if (index->subject.runs_users_code)
			bgv_refuse_temporary_schema(check->table->owner);
		index->code =
			MemoryContextAllocZero(check->step_memory, sizeof(BgvKeyCode));
		index->code_step = check->step;
	}
	return index->code;
}

static Expr *
plan_expression(BgvKeyCode *code, Expr *expression)
{
	pull_varattnos((Node *) expression, 1, &code->sources);
	return expression_planner(expression);
}

static void
prepare_expressions(BgvCheck *check, const BgvIndex *index, BgvKeyCode *code)
{
	MemoryContext callers_memory = MemoryContextSwitchTo(check->step_memory);
	List *trees = index->expressions ? stringToNode(index->expressions) : NIL;
	ListCell *cell;

	/* As the server runs it: a null ends it, before a clause that would fail.
	 */
	if (index->predicate != NULL)
		code->predicate = ExecInitQual(
			make_ands_implicit(canonicalize_qual(
				plan_expression(code, stringToNode(index->predicate)), false)),
			NULL);
	foreach(cell, trees)
		code->expressions =
			lappend(code->expressions,
					ExecInitExpr(plan_expression(code, lfirst(cell)), NULL));
	code->context = CreateStandaloneExprContext();
	code->context->ecxt_scantuple = MakeSingleTupleTableSlot(
		CreateTupleDescCopy(check->table->columns), &TTSOpsVirtual);
	MemoryContextSwitchTo(callers_memory);
}

/*
 * Fills check->row, and decompresses what the row itself holds.  Says what is
 * wrong as bgv_row_values_fault() does.
 */
const char *
bgv_row_decode(BgvCheck *check, const char *page, OffsetNumber offset)
{
	const BgvTable *table = check->table;
	int columns = table->columns->natts;
	BgvValues *row = &check->row;
	const char *fault =
		bgv_row_values_fault(page, offset, table->shapes, columns, row);

	for (int i = 0; fault == NULL && row->any_packed && i < row->count; i++)
	{
		if (TupleDescAttr(table->columns, i)->attisdropped)
			row->nulls[i] = true;
		if (row->nulls[i] || table->shapes[i].length != -1)
			continue;
		fault = bgv_decompress(&table->shapes[i], &row->values[i]);
		if (VARATT_IS_EXTERNAL(DatumGetPointer(row->values[i])) &&
			!(bgv_row_at(page, offset)->t_infomask & HEAP_HASEXTERNAL))
			fault = "is a TOAST pointer, which the row's header denies";
		if (fault != NULL)
			row->count = i;
	}

	/* Columns that were added later have their first default. */
	for (; fault == NULL && row->count < columns; row->count++)
		row->values[row->count] = getmissingattr(table->columns, row->count + 1,
												 &row->nulls[row->count]);
	return fault;
}

/* Replaces a TOAST pointer of check->row by its value, if it can. */
static bool
fetch_source(BgvCheck *check, int column)
{
	const BgvShape *shape = &check->table->shapes[column];
	Datum *value = &check->row.values[column];
	BgvToastRead read;
	Datum plain;

	if (!check->row.any_packed || check->row.nulls[column] ||
		shape->length != -1 || !VARATT_IS_EXTERNAL(DatumGetPointer(*value)))
		return true;
	bgv_toast_begin(&read, *value, makeStringInfo());
	if (read.pointer.va_rawsize > LARGEST_SOURCE ||
		bgv_toast_read(check, &read, PG_INT32_MAX) != NULL ||
		bgv_toast_value(&read, shape, &plain) != NULL)
		return false;
	*value = plain;
	return true;
}

static bool
fill_slot(BgvCheck *check, BgvIndex *index, const BgvKeyCode *code)
{
	TupleTableSlot *slot = code->context->ecxt_scantuple;
	bool whole_row =
		bms_is_member(-FirstLowInvalidHeapAttributeNumber, code->sources);

	ExecClearTuple(slot);
	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		bool is_used =
			!TupleDescAttr(slot->tts_tupleDescriptor, i)->attisdropped &&
			(whole_row ||
			 bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber,
						   code->sources));

		if (is_used && !bgv_shape_suits_functions(&check->table->shapes[i]))
		{
			index->keys_unknown = true;
			bgv_note_outcome(&index->subject, BGV_DEEP_OPAQUE_TYPE);
			return false;
		}
		if (is_used && !fetch_source(check, i))
			return false;
		slot->tts_values[i] = check->row.values[i];
		slot->tts_isnull[i] = check->row.nulls[i] || !is_used;
	}
	ExecStoreVirtualTuple(slot);
	return true;
}

static BgvKeyResult
evaluate(BgvCheck *check, BgvIndex *index, BgvKeyCode *code, BgvEntry *key)
{
	int next = 0;

	if (code->context == NULL)
		prepare_expressions(check, index, code);
	ResetExprContext(code->context);
	if (!fill_slot(check, index, code))
		return BGV_KEY_UNKNOWN;
	if (!ExecQual(code->predicate, code->context))
		return BGV_KEY_NOT_WANTED;
	for (int i = 0; i < index->shape.columns; i++)
	{
		if (index->columns[i].source != 0)
			continue;
		if (next == list_length(code->expressions))
			elog(ERROR, "the index has too few expressions");
		key->values[i] = ExecEvalExprSwitchContext(
			list_nth(code->expressions, next++), code->context, &key->nulls[i]);
		if (!key->nulls[i] && index->shape.shapes[i].length == -1)
			key->values[i] =
				PointerGetDatum(PG_DETOAST_DATUM_PACKED(key->values[i]));
	}
	return BGV_KEY_MADE;
}

static BgvKeyResult
make_key(BgvCheck *check, BgvIndex *index, BgvKeyCode *code, BgvEntry *key)
{
	BgvKeyResult result = BGV_KEY_MADE;

	key->columns = index->shape.columns;
	key->tid_count = 0;
	if (code != NULL)
		result = evaluate(check, index, code, key);
	for (int i = 0; result == BGV_KEY_MADE && i < key->columns; i++)
	{
		int source = index->columns[i].source - 1;

		if (source < 0)
			continue;
		if (!fetch_source(check, source))
			return BGV_KEY_UNKNOWN;
		key->values[i] = check->row.values[source];
		key->nulls[i] = check->row.nulls[source];
	}
	return result;
}

/* The key of check->row.  It lasts until the next call for this index. */
BgvKeyResult
bgv_row_key(BgvCheck *check, BgvIndex *index, BgvEntry *key)
{
	BgvKeyResult result;

	if (index->keys_unknown)
		return BGV_KEY_UNKNOWN;
	if (index->expressions == NULL && index->predicate == NULL)
		return make_key(check, index, NULL, key);
	bgv_set_evaluating(check, index);
	result = make_key(check, index, code_of(check, index), key);
	bgv_set_evaluating(check, NULL);
	return result;
}

/*
 * Does the key of check->row depend on a setting?  Then the index holds what
 * each writer's settings gave, which no check can know.  Casting a bytea to
 * text is such an expression, and so is a function that is wrongly IMMUTABLE.
 */
bool
bgv_row_key_varies(BgvCheck *check, BgvIndex *index, bool only_predicate)
{
	uint64 first = 0;
	bool varies = false;

	if (index->predicate == NULL &&
		(only_predicate || index->expressions == NULL))
		return false;
	if (bgv_tree_may_read_session(index->predicate) ||
		(!only_predicate && bgv_tree_may_read_session(index->expressions)))
		return true;
	bgv_set_evaluating(check, index);
	for (int settings = 0; settings < BGV_SETTING_SETS && !varies; settings++)
	{
		BgvCaller caller = bgv_run_as(check->table->owner, settings);
		BgvEntry key;
		uint64 result =
			make_key(check, index, palloc0(sizeof(BgvKeyCode)), &key);

		if (result == BGV_KEY_MADE && !only_predicate)
			result |= (uint64) bgv_key_hash(index, &key) << 32;
		if (settings == BGV_SETTINGS_PINNED)
			first = result;
		varies = result != first;
		bgv_return_to(caller);
	}
	bgv_set_evaluating(check, NULL);
	return varies;
}

const char *
bgv_entry_unpack(const BgvShape *shapes, BgvEntry *entry)
{
	for (int i = 0; entry->any_packed && i < entry->columns; i++)
	{
		if (!entry->nulls[i] && shapes[i].length == -1 &&
			(VARATT_IS_EXTERNAL(DatumGetPointer(entry->values[i])) ||
			 bgv_decompress(&shapes[i], &entry->values[i]) != NULL))
			return "an entry's key cannot be decompressed";
	}
	return NULL;
}

static inline uint32
hash_value(const BgvShape *shape, Datum value)
{
	const char *bytes = DatumGetPointer(value);
	size_t length = shape->length;

	/* What is above a narrow value differs with where the Datum came from. */
	if (shape->by_value && length < sizeof(uint64))
		return (uint32) (value & (((uint64) 1 << length * BITS_PER_BYTE) - 1));
	if (shape->by_value)
		return (uint32) value ^ murmurhash32((uint32) ((uint64) value >> 32));
	if (shape->length == -1)
	{
		length = VARSIZE_ANY_EXHDR(bytes);
		bytes = VARDATA_ANY(bytes);
	}
	else if (shape->length == -2)
		length = strnlen(bytes, NAMEDATALEN);
	return hash_bytes((const unsigned char *) bytes, (int) length);
}

/* Of the bytes.  Keys with different hashes may still be equal. */
uint32
bgv_key_hash(const BgvIndex *index, const BgvEntry *key)
{
	uint32 hash = 0;

	for (int i = 0; i < key->columns; i++)
	{
		uint32 value =
			key->nulls[i] ? 0x9E3779B9
						  : hash_value(&index->shape.shapes[i], key->values[i]);

		hash = murmurhash32(hash + 1) ^ value;
	}
	return hash;
}

static int
call_comparator(BgvCheck *check, BgvIndex *index, int column, Datum a, Datum b)
{
	BgvKeyCode *code = code_of(check, index);
	FunctionCallInfo call = code->calls[column];
	Datum result;

	if (call == NULL)
	{
		MemoryContext callers_memory =
			MemoryContextSwitchTo(check->step_memory);
		const BgvIndexColumn *order = &index->columns[column];

		fmgr_info(order->comparator, &code->comparators[column]);
		set_fn_opclass_options(&code->comparators[column], order->options);
		call = code->calls[column] = palloc(SizeForFunctionCallInfo(2));
		InitFunctionCallInfoData(*call, &code->comparators[column], 2,
								 order->collation, NULL, NULL);
		MemoryContextSwitchTo(callers_memory);
	}
	call->args[0] = (NullableDatum){a, false};
	call->args[1] = (NullableDatum){b, false};
	result = FunctionCallInvoke(call);
	if (call->isnull)
		elog(ERROR, "function %u returned NULL", call->flinfo->fn_oid);
	return DatumGetInt32(result);
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Returns -1, 0 or 1, in ascending order whatever the index's is. */
int
bgv_compare_values(BgvCheck *check, BgvIndex *index, int column, Datum a,
				   Datum b)
{
	int order;

	switch (index->columns[column].comparator)
	{
		case F_BTINT4CMP:
			return COMPARE(DatumGetInt32(a), DatumGetInt32(b));
		case F_BTINT8CMP:
			return COMPARE(DatumGetInt64(a), DatumGetInt64(b));
		case F_BTOIDCMP:
			return COMPARE(DatumGetObjectId(a), DatumGetObjectId(b));
		default:
			order = call_comparator(check, index, column, a, b);
			return COMPARE(order, 0);
	}
}

/* In a B-tree's order, in which a truncated column comes before any value. */
int
bgv_compare_keys(BgvCheck *check, BgvIndex *index, const BgvEntry *a,
				 const BgvEntry *b)
{
	int a_columns = Min(a->columns, index->shape.key_columns);
	int b_columns = Min(b->columns, index->shape.key_columns);

	for (int i = 0; i < Min(a_columns, b_columns); i++)
	{
		const BgvIndexColumn *column = &index->columns[i];
		int order;

		if (a->nulls[i] || b->nulls[i])
			order =
				(a->nulls[i] - b->nulls[i]) * (column->nulls_first ? -1 : 1);
		else
			order = bgv_compare_values(check, index, i, a->values[i],
									   b->values[i]) *
					(column->descending ? -1 : 1);
		if (order != 0)
			return order;
	}
	return COMPARE(a_columns, b_columns);
}

/*
 * An entry has the very bytes of a plain column, but deduplication can keep one
 * spelling of two equal keys, such as 'a ' and 'a'.  And what an expression
 * gives for a key may be spelt otherwise by another release.
 */
bool
bgv_same_entry(BgvCheck *check, BgvIndex *index, const BgvEntry *a,
			   const BgvEntry *b)
{
	for (int i = 0; i < index->shape.columns; i++)
	{
		const BgvShape *shape = &index->shape.shapes[i];

		if (i < index->shape.key_columns &&
			(index->shape.may_deduplicate || index->columns[i].source == 0))
			continue;
		if (a->nulls[i] != b->nulls[i] ||
			(!a->nulls[i] && hash_value(shape, a->values[i]) !=
								 hash_value(shape, b->values[i])))
			return false;
	}
	return bgv_compare_keys(check, index, a, b) == 0;
}
