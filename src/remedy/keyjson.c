/*
 * keyjson.c
 *	  Writes keys as to_jsonb() does, but calls no cast.  Runs in sessions.
 *
 * to_jsonb() prefers a type's cast to json, which the type's owner can write
 * in any language.  Nobody who merely uses the type has agreed to run that, so
 * such a value is given as its text.  Output functions are a superuser's work.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type_d.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "remedy/keyjson.h"

struct BgvKeyWriter
{
	TupleDesc columns;
	Oid output_functions[INDEX_MAX_KEYS]; /* for columns that become text */
	FmgrInfo to_jsonb;
};

/*
 * Could to_jsonb() meet a type that may have a cast?  Asking whether it has
 * one would race with CREATE CAST.
 */
static bool
may_reach_cast(Oid type)
{
	TupleDesc fields;

	check_stack_depth();
	type = getBaseType(type);
	if (type < FirstNormalObjectId)
		return false;
	if (OidIsValid(get_element_type(type)))
		return may_reach_cast(get_element_type(type));
	if (!type_is_rowtype(type))
		return true;
	fields = lookup_rowtype_tupdesc_copy(type, -1);
	for (int i = 0; i < fields->natts; i++)
	{
		if (!TupleDescAttr(fields, i)->attisdropped &&
			may_reach_cast(TupleDescAttr(fields, i)->atttypid))
			return true;
	}
	return false;
}

/* The key is the first "count" of the columns. */
BgvKeyWriter *
bgv_key_writer(TupleDesc columns, int count)
{
	BgvKeyWriter *writer = palloc0(sizeof(BgvKeyWriter));
	Const *row = makeNullConst(RECORDOID, -1, InvalidOid);

	writer->columns = CreateTemplateTupleDesc(count);
	for (int i = 0; i < count; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);
		Oid type = column->atttypid;
		bool is_varlena;

		if (may_reach_cast(type))
		{
			getTypeOutputInfo(type, &writer->output_functions[i], &is_varlena);
			type = TEXTOID;
		}
		TupleDescInitEntry(writer->columns, (AttrNumber) (i + 1),
						   NameStr(column->attname), type, -1, 0);
	}
	BlessTupleDesc(writer->columns);
	fmgr_info(F_TO_JSONB, &writer->to_jsonb);
	fmgr_info_set_expr((Node *) makeFuncExpr(F_TO_JSONB, JSONBOID,
											 list_make1(row), InvalidOid,
											 InvalidOid, COERCE_EXPLICIT_CALL),
					   &writer->to_jsonb);
	return writer;
}

Datum
bgv_key_to_jsonb(BgvKeyWriter *writer, const Datum *values, bool *nulls)
{
	Datum shown[INDEX_MAX_KEYS];

	for (int i = 0; i < writer->columns->natts; i++)
	{
		shown[i] = values[i];
		if (!nulls[i] && OidIsValid(writer->output_functions[i]))
			shown[i] = CStringGetTextDatum(
				OidOutputFunctionCall(writer->output_functions[i], values[i]));
	}
	return FunctionCall1(
		&writer->to_jsonb,
		HeapTupleGetDatum(heap_form_tuple(writer->columns, shown, nulls)));
}
