# Starts `gpustore shell`. fish runs this after the user's own files, so the profile goes over whatever they changed.
"$GPUSTORE_EXE" reactivate fish | source

if functions --query fish_prompt
    functions --copy fish_prompt _gpustore_user_prompt
    function fish_prompt
        # The user's prompt runs first, while $status is still the last command's.
        set --local prompt (_gpustore_user_prompt | string collect --no-trim-newlines)
        printf '(%s) %s' $GPUSTORE_NAME "$prompt"
    end
end
