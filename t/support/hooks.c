/*
 * hooks.c
 *	  A test-only stand-in for a module that takes over a setting's hook, and
 *	  does not call the one that it found.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "compat.h"

/* Takes the name of a Boolean setting, and "assign" or "check". */
PG_FUNCTION_INFO_V1(remove_hook);
Datum
remove_hook(PG_FUNCTION_ARGS)
{
	struct config_bool *setting = (struct config_bool *) bgv_find_setting(
		text_to_cstring(PG_GETARG_TEXT_PP(0)));

	if (strcmp(text_to_cstring(PG_GETARG_TEXT_PP(1)), "assign") == 0)
		setting->assign_hook = NULL;
	else
		setting->check_hook = NULL;
	PG_RETURN_VOID();
}
