"""Model-written cases for `benchmarks.recall_habits`. The people in them are invented."""

# Every subject has these as well, so that there is something wrong to return.
BACKGROUND = [
    "I have a younger brother who teaches maths.",
    "My passport runs out next spring.",
    "I am allergic to penicillin.",
    "I play the cello in an amateur orchestra.",
    "Our team meeting is on Tuesday mornings.",
    "I am saving up for a new kitchen.",
    "I adopted a grey kitten called Miso.",
    "I studied geology at university.",
    "My grandmother's birthday is in October.",
    "I volunteer at the library once a month.",
    "我周末经常去爬山。",
    "我的女儿在上小学三年级。",
]

# A key, the old fact, the new fact, and a question.
UPDATES = [
    ("home", "I live in Leeds.", "We have moved, and now live in Porto.", "Where do I live?"),
    ("employer", "I work for a shipping firm.", "I started a new job at a hospital.", "Where do I work?"),
    ("car", "I drive an old Volvo.", "I sold my car and bought an electric Kia.", "What car do I drive?"),
    ("manager", "My manager is Priya.", "Tomas took over as my manager.", "Who is my manager?"),
    (
        "plan",
        "I am on the basic subscription.",
        "I upgraded to the family subscription.",
        "Which subscription is mine?",
    ),
    ("shoes", "My shoe size is 41.", "I need size 42 shoes these days.", "What size shoes should I order?"),
    ("laptop", "My laptop is a ThinkPad.", "I replaced it with a MacBook.", "Which laptop do I have?"),
    ("gym", "I go to the gym on Mondays.", "My gym day has changed to Friday.", "Which day do I go to the gym?"),
    ("城市", "我住在杭州。", "我搬家了，现在住在成都。", "我住在哪里？"),
    ("数据库", "项目的数据库是MySQL。", "项目的数据库已经换成PostgreSQL。", "项目用什么数据库？"),
]

# What was liked a year ago, half a year ago and last week, and a question. None has a key.
DRIFTS = [
    ("I love strong coffee.", "I drink less coffee now.", "These days I only drink green tea.", "What do I drink?"),
    ("I like aisle seats.", "Any seat will do for me.", "I now prefer window seats on flights.", "Which seat to book?"),
    ("Steak is my favourite food.", "I eat meat rarely.", "I eat only vegan food now.", "What food do I like?"),
    (
        "I like long answers.",
        "Medium-length answers suit me.",
        "I prefer short answers.",
        "How long should answers be?",
    ),
    ("I read crime novels.", "I read some history too.", "Lately I read only poetry.", "What do I like to read?"),
    ("I prefer phone calls.", "Email suits me better.", "Texting is the best way to reach me.", "How to contact me?"),
    ("I code in Java.", "I am trying out Go.", "Rust is my language of choice now.", "Which language do I code in?"),
    (
        "I enjoy beach holidays.",
        "I took a city break.",
        "Now I like holidays in the hills.",
        "What holidays do I enjoy?",
    ),
    ("我喜欢吃辣的菜。", "我吃辣少了。", "我现在喜欢吃清淡的菜。", "我喜欢吃什么菜？"),
    ("我喜欢听摇滚音乐。", "我开始听民谣音乐。", "最近我只听古典音乐。", "我喜欢听什么音乐？"),
]

# Nothing in the background answers these.
UNRELATED = [
    "What is the boiling point of ethanol?",
    "How do I reverse a linked list?",
    "Which airline do I usually fly with?",
    "What is my wifi network called?",
    "Who won the football last night?",
    "What colour is my sofa?",
    "Do I smoke?",
    "Translate this contract into German.",
    "明天会下雨吗？",
    "我的车牌号是多少？",
]
# Nor these, though each is close to something in it.
NEAR_MISSES = [
    "What does my sister teach?",
    "What is my passport number?",
    "Am I allergic to nuts?",
    "Do I play tennis?",
    "What is my dog's name?",
    "Which school did I go to?",
    "When is my father's birthday?",
    "How much does my bathroom cost?",
    "我的儿子多大？",
    "我周末去游泳吗？",
]
# Each of these has an answer, by its place in the background. A store that always abstains fails here.
ANSWERABLE = [
    ("Do I have siblings?", 0),
    ("Are my travel documents valid?", 1),
    ("Which medicines must I avoid?", 2),
    ("Which instrument do I play?", 3),
    ("When does the team meet?", 4),
    ("What am I putting money aside for?", 5),
    ("Do I have any pets?", 6),
    ("What was my degree in?", 7),
    ("我周末做什么？", 10),
    ("我女儿上几年级？", 11),
]
